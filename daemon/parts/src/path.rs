//! Paths as text. Nothing here looks at a file.

use std::fmt;

/// A path with the call's own directory and any literal `cd` already applied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path {
    pub base: Base,
    /// Names joined by `/`, with no empty one and no `.`. Only leading ones are `..`, and never after [`Base::Root`].
    pub rest: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Base {
    Root,
    /// `~` or `$HOME`.
    Home,
    /// `~name`.
    HomeOf(String),
    /// Where the agent stands: its workspace, or where an earlier call's `cd` left it.
    #[default]
    Start,
}

/// Which files at a path are meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    Itself,
    /// Also all that is below it: a search of contents, an archive, `rm -r`.
    Below,
    /// The path is a glob's literal folder. These are the glob's further names, each for [`glob_matches`](crate::glob_matches).
    /// A last `**` stands for all that is below, dot files too.
    Matching(Vec<String>),
}

impl Path {
    /// Where `text` leads from here. A leading `~` is a name like any other.
    pub(crate) fn join(&self, text: &str) -> Self {
        let from = if text.starts_with('/') { &Self::at(Base::Root) } else { self };
        let mut path = Self { base: from.base.clone(), rest: String::with_capacity(from.rest.len() + 1 + text.len()) };
        path.rest.push_str(&from.rest);
        for name in text.split(['/']).filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." && (path.base == Base::Root || !matches!(path.name(), "" | "..")) {
                path.rest.truncate(path.rest.rfind('/').unwrap_or(0));
                continue;
            }
            if !path.rest.is_empty() {
                path.rest.push('/');
            }
            path.rest.push_str(name);
        }
        path
    }

    /// As [`join`](Self::join), but a leading `~` or `~name` is a home.
    pub(crate) fn join_expanding(&self, text: &str) -> Self {
        let Some(after) = text.strip_prefix('~') else { return self.join(text) };
        let (user, rest) = after.split_once('/').unwrap_or((after, ""));
        let rest = rest.trim_start_matches('/');
        match user {
            "" => Self::at(Base::Home).join(rest),
            "+" => self.join(rest),
            user if user.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) => {
                Self::at(Base::HomeOf(user.into())).join(rest)
            }
            _ => self.join(text),
        }
    }

    pub(crate) fn at(base: Base) -> Self {
        Self { base, rest: String::new() }
    }

    pub(crate) fn name(&self) -> &str {
        last_name(&self.rest)
    }
}

pub fn last_name(path: &str) -> &str {
    &path[path.bytes().rposition(|byte| byte == b'/').map_or(0, |slash| slash + 1)..]
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.rest.is_empty() { "" } else { "/" };
        match &self.base {
            Base::Root => write!(f, "/{}", self.rest),
            Base::Home => write!(f, "~{slash}{}", self.rest),
            Base::HomeOf(user) => write!(f, "~{user}{slash}{}", self.rest),
            Base::Start if self.rest.is_empty() => f.write_str("."),
            Base::Start if self.rest.starts_with('~') => write!(f, "./{}", self.rest),
            Base::Start => f.write_str(&self.rest),
        }
    }
}
