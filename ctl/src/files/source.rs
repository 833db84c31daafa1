//! Reading YAML, with every error at its line.

use super::{name_of, read_text};
use anyhow::{Error, Result, anyhow};
use serde::de::{self, Deserialize, DeserializeOwned};
use serde_saphyr::{Error::InvalidScalar, Spanned, UserMessageFormatter, budget, options};
use std::{collections::BTreeMap, fmt, path::Path};

/// Room for 100,000 rules.
const MAX_NODES: usize = 2_000_000;
const TAG_ADVICE: &str = "a value that starts with ! needs quotes, as in \"!/tmp/**\"";

pub struct Source {
    pub name: String,
    text: String,
    outline: Outline,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        Self::new(name_of(path), read_text(path)?)
    }

    pub fn new(name: String, text: String) -> Result<Self> {
        let mut source = Self { name, text, outline: Outline::Empty };
        source.outline = source.parse()?;
        match source.outline {
            Outline::Map(_) => Ok(source),
            Outline::Empty => Err(anyhow!("{} is empty", source.name)),
            _ => Err(anyhow!("{}:1: expected keys and values, as `export` writes them", source.name)),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let budget = budget! { max_nodes: MAX_NODES, max_events: 2 * MAX_NODES };
        let options = options! { budget: budget, emit_comments: false, with_snippet: false };
        serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &serde_saphyr::Error) -> Error {
        let message = match error {
            InvalidScalar { ty: "boolean", .. } => "expected true or false".into(),
            InvalidScalar { ty: "u32" | "i64", .. } => "expected a whole number, with no quotes".into(),
            _ => error.render_with_formatter(&UserMessageFormatter),
        };
        let Some(at) = error.location() else { return anyhow!("{}: {message}", self.name) };
        let (line, column) = (at.line(), at.column());
        // Text copied from a web page has these. The parser stumbles on that line or on the next.
        let mut near = self.text.lines().zip(1..=line).filter(|&(_, number)| number + 1 >= line);
        if let Some((_, line)) = near.find(|(text, _)| text.contains(":\u{a0}")) {
            return anyhow!("{}:{line}: a no-break space follows the colon: type a plain space", self.name);
        }
        // YAML reads the star of a pattern as an alias, which is the likeliest slip in a rules file.
        let text = self.text.lines().zip(1..).find(|&(_, number)| number == line).map_or("", |(text, _)| text);
        let message = match text.chars().zip(1..).find(|&(_, number)| number == column) {
            Some(('*', _)) => format!("a value that starts with * needs quotes, as in \"*\" ({message})"),
            _ if has_bare_tag(text) => TAG_ADVICE.into(),
            _ => message,
        };
        anyhow!("{}:{line}: {}", self.name, message.replace(&format!(" at line {line}, column {column}"), ""))
    }

    /// Whether the file gives `field`, a path such as `policies[3].tool`, a value other than null.
    pub fn has(&self, field: &str) -> bool {
        steps(field)
            .try_fold(&self.outline, |node, step| Some(&node.child(step)?.value))
            .is_some_and(|node| !matches!(node, Outline::Empty))
    }

    /// YAML drops the `!` of `! /tmp/**` without a word, which would turn an exception into its opposite.
    pub fn refuse_tagged_paths(&self) -> Result<()> {
        let is_tagged =
            |text: &str| has_bare_tag(text) && ["! /", "! ~", "! $"].iter().any(|start| text.contains(start));
        let tagged = self.text.lines().zip(1..).find(|(text, _)| is_tagged(text));
        tagged.map_or(Ok(()), |(_, line)| Err(anyhow!("{}:{line}: {TAG_ADVICE}", self.name)))
    }

    /// Puts the file and line before a message that starts with a field's path and a colon.
    pub fn place(&self, message: &str) -> String {
        let field = message.split_once(": ").map_or("", |(field, _)| field);
        let (mut node, mut line) = (&self.outline, None);
        for step in steps(field) {
            let Some(child) = node.child(step) else { break };
            (node, line) = (&child.value, Some(child.referenced.line()));
        }
        match line {
            Some(line) => format!("{}:{line}: {message}", self.name),
            None => format!("{}: {message}", self.name),
        }
    }

    /// The same for the daemon's refusal of this file. Other errors are left alone.
    pub fn locate(&self, error: Error) -> Error {
        match error.downcast_ref::<crate::client::Refused>() {
            Some(refused) if refused.status == http::StatusCode::BAD_REQUEST => anyhow!(self.place(&refused.message)),
            _ => error,
        }
    }
}

/// Whether a value on this line starts with a `!` that is in no quotes and no comment.
fn has_bare_tag(line: &str) -> bool {
    let (mut letters, mut starts_value) = (line.chars(), true);
    while let Some(letter) = letters.next() {
        match letter {
            '!' | '#' if starts_value => return letter == '!',
            '"' | '\'' if starts_value => drop(letters.find(|next| *next == letter)),
            ' ' if letters.as_str().starts_with('#') => return false,
            ' ' => {}
            _ => starts_value = "[,".contains(letter) || "-:".contains(letter) && letters.as_str().starts_with(' '),
        }
    }
    false
}

fn steps(field: &str) -> impl Iterator<Item = &str> {
    field.split(['.', '[', ']']).filter(|step| !step.is_empty())
}

/// A document's shape, and where each part of it stands.
enum Outline {
    Map(BTreeMap<String, Spanned<Outline>>),
    List(Vec<Spanned<Outline>>),
    Scalar,
    Empty,
}

impl Outline {
    fn child(&self, step: &str) -> Option<&Spanned<Self>> {
        match self {
            Self::Map(entries) => entries.get(step),
            Self::List(items) => items.get(step.parse::<usize>().ok()?),
            Self::Scalar | Self::Empty => None,
        }
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OutlineVisitor)
    }
}

struct OutlineVisitor;

macro_rules! scalars {
    ($($method:ident: $kind:ty),+) => {
        $(fn $method<E>(self, _: $kind) -> Result<Outline, E> {
            Ok(Outline::Scalar)
        })+
    };
}

impl<'de> de::Visitor<'de> for OutlineVisitor {
    type Value = Outline;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str, visit_bytes: &[u8]);

    fn visit_unit<E>(self) -> Result<Outline, E> {
        Ok(Outline::Empty)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Outline, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Outline::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Outline, A::Error> {
        BTreeMap::deserialize(de::value::MapAccessDeserializer::new(entries)).map(Outline::Map)
    }
}
