//! Finds the JSON-RPC messages in a text, without building a tree, as any common server might find them.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use toolgate_spelling::same_key;

use crate::{a2a, json::Valid};

/// The most messages in a batch that holds a call.
pub const MAX_BATCH: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Default)]
pub enum Method {
    #[default]
    Other,
    TaskPoll,
    List,
    Send,
    Stream,
    Call,
    /// Not a call's name as written, but some server may make one of it.
    Dubious,
}

impl Method {
    pub fn named(name: &str) -> Self {
        match name {
            _ if same_key(name, "tools/call") => Self::Call,
            _ if same_key(name, "tools/list") => Self::List,
            // A server's instructions are pinned with its tools.
            "initialize" | "server/discover" => Self::List,
            "tasks/get" | "tasks/result" | "tasks/cancel" => Self::TaskPoll,
            _ if a2a::SEND_METHODS.contains(&name) => Self::Send,
            _ if a2a::STREAM_METHODS.contains(&name) => Self::Stream,
            _ => Self::Other,
        }
    }

    fn of(value: Valid) -> Self {
        match Text::of(value) {
            Some(Text(name)) if call_methods().any(|method| is_damaged(&name, method)) => Self::Dubious,
            Some(Text(name)) => Self::named(&name),
            // JavaScript turns `["tools/call"]` into the same key as the string.
            None if value.text().starts_with('[') && mentions_a_call(value.text()) => Self::Dubious,
            None => Self::Other,
        }
    }

    pub fn is_call(self) -> bool {
        self >= Self::Send
    }
}

/// The members of one object that decide what it asks for: a message, or its `params`.
#[derive(Debug, Default)]
pub struct Message<'a> {
    pub method: Method,
    pub id: Option<Valid<'a>>,
    pub params: Option<Valid<'a>>,
    pub name: Option<Valid<'a>>,
    pub arguments: Option<Valid<'a>>,
    pub task: Option<Valid<'a>>,
    pub request_state: Option<Valid<'a>>,
    pub has_method: bool,
    has_version: bool,
    /// A key above that appears twice, in any spelling.
    pub repeated: Option<&'static str>,
}

impl<'a> Message<'a> {
    /// `None` unless `value` is an object.
    pub fn parse(value: Valid<'a>) -> Option<Self> {
        let mut message = value.text().starts_with('{').then(Self::default)?;
        for (key, value) in value.members() {
            message.note(&Text::of(key)?.0, value);
        }
        Some(message)
    }

    fn note(&mut self, key: &str, value: Valid<'a>) {
        let known = ["jsonrpc", "method", "id", "params", "name", "arguments"];
        let (word, slot) = match known.into_iter().find(|word| same_key(key, word)) {
            Some("method") => {
                self.method = self.method.max(Method::of(value));
                if std::mem::replace(&mut self.has_method, true) {
                    self.repeated = Some("method");
                }
                return;
            }
            Some(word @ "id") => (word, &mut self.id),
            Some(word @ "params") => (word, &mut self.params),
            Some(word @ "name") => (word, &mut self.name),
            Some(word @ "arguments") => (word, &mut self.arguments),
            None if key == "task" => ("task", &mut self.task),
            None if key == "requestState" => ("requestState", &mut self.request_state),
            None if is_damaged(key, "method") => {
                if Method::of(value).is_call() {
                    self.method = Method::Dubious;
                }
                self.has_version = true;
                return;
            }
            other => {
                self.has_version |= other.is_some() || is_damaged(key, "params");
                return;
            }
        };
        if slot.replace(value).is_some() {
            self.repeated = Some(word);
        }
    }

    /// A log record that only names the method has nothing that a server could run.
    pub fn is_call(&self) -> bool {
        self.method.is_call() && (self.params.is_some() || self.has_version)
    }
}

/// What a text holds.
#[derive(Debug, Default)]
pub struct Survey<'a> {
    /// The messages of the first value, up to one more than [`MAX_BATCH`].
    pub messages: Vec<Message<'a>>,
    pub batch: bool,
    /// Whether any value holds a call, or may.
    pub calls: bool,
    /// Of the requests that are no calls, the one whose answer needs the most care.
    pub asks: Method,
    /// Why the text is not exactly one JSON value.
    pub flaw: Option<String>,
}

impl<'a> Survey<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Self>();
        let mut whole: Option<Self> = None;
        loop {
            let start = values.byte_offset();
            let next = match values.next() {
                None => return whole.unwrap_or_default(),
                Some(Ok(next)) => next,
                Some(Err(error)) => {
                    let calls = text.get(start..).is_none_or(mentions_a_call);
                    Self { calls, flaw: Some(error.to_string()), ..Self::default() }
                }
            };
            let broken = next.flaw.is_some();
            match &mut whole {
                None => whole = Some(next),
                Some(whole) => {
                    whole.calls |= next.calls;
                    whole.asks = whole.asks.max(next.asks);
                    whole.flaw.get_or_insert_with(|| "more follows the first value".into());
                }
            }
            if broken {
                return whole.unwrap_or_default();
            }
        }
    }

    fn add(&mut self, message: Message<'a>) {
        self.calls |= message.is_call();
        self.asks = self.asks.max(if message.method.is_call() { Method::Other } else { message.method });
        if self.messages.len() <= MAX_BATCH {
            self.messages.push(message);
        }
    }
}

/// Whether `text` is `word` but for bytes that were not UTF-8. A decoder may drop them, or read an overlong letter.
fn is_damaged(text: &str, word: &str) -> bool {
    let mut rest = word.chars();
    let mut sound = text.chars().filter(|&letter| letter != char::REPLACEMENT_CHARACTER);
    !text.is_ascii()
        && text.contains(char::REPLACEMENT_CHARACTER)
        && sound.all(|letter| rest.any(|next| next.eq_ignore_ascii_case(&letter)))
}

fn call_methods() -> impl Iterator<Item = &'static str> {
    ["tools/call"].into_iter().chain(a2a::SEND_METHODS).chain(a2a::STREAM_METHODS)
}

/// For text whose structure is unknown: whether a call's method stands anywhere as a whole string, in either kind of
/// quotes and with any escapes. One that is quoted inside another string has a backslash before its closing quote.
fn mentions_a_call(text: &str) -> bool {
    const LONGEST: usize = 24;
    let mut name = String::new();
    let mut opens_a_name = |at: usize| {
        let mut letters = text[at..].chars();
        let quote = letters.next();
        name.clear();
        while name.len() <= LONGEST {
            let letter = match letters.next() {
                Some('\\') => match letters.next() {
                    Some('u') => hex(&mut letters, 4),
                    Some('x') => hex(&mut letters, 2),
                    escaped => escaped,
                },
                letter if letter == quote => Some('\0'),
                letter => letter,
            };
            match letter {
                Some('\0') => return Method::named(&name).is_call(),
                Some(letter) if letter.is_alphabetic() || letter == '/' => name.push(letter),
                _ => break,
            }
        }
        false
    };
    // Gson also takes a string without quotes, unless it has a slash.
    let stands_bare = |method: &str| {
        let is_value = |(at, _): (usize, _)| text[..at].trim_end().ends_with([':', '=', '>', '/']);
        !method.contains('/') && text.match_indices(method).any(is_value)
    };
    memchr::memchr2_iter(b'"', b'\'', text.as_bytes()).any(&mut opens_a_name) || call_methods().any(stands_bare)
}

fn hex(letters: &mut std::str::Chars, digits: usize) -> Option<char> {
    char::from_u32(letters.take(digits).try_fold(0, |code, digit| Some(code << 4 | digit.to_digit(16)?))?)
}

impl<'a> Deserialize<'a> for Survey<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Survey::default())
    }
}

impl<'a> Visitor<'a> for Survey<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        let mut message = Message::default();
        while let Some((Text(key), value)) = map.next_entry::<_, &RawValue>()? {
            message.note(&key, value.into());
        }
        self.add(message);
        Ok(self)
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut items: S) -> Result<Self, S::Error> {
        self.batch = true;
        while let Some(item) = items.next_element::<&RawValue>()? {
            Message::parse(item.into()).into_iter().for_each(|message| self.add(message));
        }
        Ok(self)
    }
}

/// A string, in which half a surrogate pair is no error.
struct Text<'a>(Cow<'a, str>);

impl<'a> Text<'a> {
    fn of(value: Valid<'a>) -> Option<Self> {
        value.plain_string().map(|text| Self(text.into())).or_else(|| serde_json::from_str(value.text()).ok())
    }
}

impl<'a> Deserialize<'a> for Text<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Text(Cow::Borrowed("")))
    }
}

impl<'a> Visitor<'a> for Text<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'a [u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes)))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(String::from_utf8_lossy(bytes).into_owned().into()))
    }
}
