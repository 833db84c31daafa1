//! A glob over one text: a command's word, one name of a path, or an argument.

use globset::{GlobBuilder, GlobMatcher};

const SPECIAL: [char; 6] = ['*', '?', '[', '{', '}', '\\'];

pub enum Glob {
    Literal(String),
    /// The text before and after its one star. Most globs are such, and need no automaton.
    Star(String, String),
    Other(Box<GlobMatcher>),
}

impl Glob {
    pub fn new(text: &str) -> Result<Self, String> {
        match text.split_once('*') {
            _ if !text.contains(SPECIAL) => Ok(Self::Literal(text.into())),
            Some((start, end)) if !start.contains(SPECIAL) && !end.contains(SPECIAL) => {
                Ok(Self::Star(start.into(), end.into()))
            }
            // `compile_matcher` panics on a glob that is too large for it, where a set gives an error.
            _ => GlobBuilder::new(text)
                .backslash_escape(true)
                .empty_alternates(true)
                .build()
                .and_then(|glob| globset::GlobSet::new([&glob]).map(|_| Self::Other(glob.compile_matcher().into())))
                .map_err(|error| error.kind().to_string()),
        }
    }

    /// A glob that matches only this text.
    pub fn escape(text: &str) -> String {
        text.chars().flat_map(|letter| SPECIAL.contains(&letter).then_some('\\').into_iter().chain([letter])).collect()
    }

    pub fn literal(&self) -> Option<&str> {
        if let Self::Literal(text) = self { Some(text) } else { None }
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Literal(literal) => literal == text,
            Self::Star(start, end) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            Self::Other(matcher) => matcher.is_match(text),
        }
    }

    /// Whether it may match some text with this start and end.
    pub fn could_match(&self, prefix: &str, suffix: &str) -> bool {
        match self {
            Self::Literal(text) => text.strip_prefix(prefix).is_some_and(|rest| rest.ends_with(suffix)),
            Self::Star(start, end) => {
                (start.starts_with(prefix) || prefix.starts_with(start))
                    && (end.ends_with(suffix) || suffix.ends_with(end))
            }
            Self::Other(_) => true,
        }
    }
}

/// A glob over a path's names, in which `**` stands for any number of them.
pub struct NameGlobs(Vec<Option<Glob>>);

impl NameGlobs {
    /// An error has the byte at which the bad name starts.
    pub fn new(text: &str) -> Result<Self, (usize, String)> {
        let (mut globs, mut at) = (Vec::new(), 0);
        for name in text.split_terminator('/') {
            globs.push(match name {
                "" | "." | ".." => return Err((at, "paths are compared with no empty, . or .. name in them".into())),
                "**" => None,
                _ if name.contains("**") => return Err((at, "** must stand alone between slashes".into())),
                _ => Some(Glob::new(name).map_err(|problem| (at, problem))?),
            });
            at += name.len() + 1;
        }
        Ok(Self(globs))
    }

    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().filter_map(Glob::literal)
    }

    pub fn starts_anywhere(&self) -> bool {
        matches!(self.0.first(), Some(None))
    }

    pub fn covers_all_below(&self) -> bool {
        matches!(self.0.last(), Some(None))
    }

    /// Going back only to the last `**` is enough, which keeps the time to the product of the two lengths.
    pub fn matches<N>(&self, names: &[N], fits: impl Fn(&Glob, &N) -> bool) -> bool {
        let (mut glob, mut name, mut retry) = (0, 0, None);
        while let Some(next) = names.get(name) {
            match (self.0.get(glob), retry) {
                (Some(None), _) if glob + 1 == self.0.len() => return true,
                (Some(None), _) => (glob, retry) = (glob + 1, Some((glob + 1, name + 1))),
                (Some(Some(one)), _) if fits(one, next) => (glob, name) = (glob + 1, name + 1),
                (_, Some((after, from))) => (glob, name, retry) = (after, from, Some((after, from + 1))),
                (_, None) => return false,
            }
        }
        self.0.iter().skip(glob).all(Option::is_none)
    }

    /// Whether it names something below this folder. Only `through_stars` may a `**` stand for the folder's own names.
    pub fn leads_below<N>(&self, folder: &[N], through_stars: bool, fits: impl Fn(&Glob, &N) -> bool) -> bool {
        for (at, name) in folder.iter().enumerate() {
            match self.0.get(at) {
                Some(Some(glob)) if fits(glob, name) => {}
                Some(None) => return through_stars,
                _ => return false,
            }
        }
        true
    }
}
