//! Where an agent works, and so where the paths in its calls lead.

use super::Doubt;
use crate::validate::{Invalid, quoted};
use toolgate_parts::{Base, File, Path, Reach};

/// Linux opens no longer path.
pub const MAX_PATH: usize = 4096;
/// Stands for a workspace that is not known. No file has this name.
const SOMEWHERE: &str = "\0";

/// Each is an absolute path.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workplace<'a> {
    pub workspace: Option<&'a str>,
    pub home: Option<&'a str>,
    /// Where an earlier call's `cd` may have left the agent's shell.
    pub last_cd: Option<&'a str>,
}

/// A workspace or a home, in one spelling.
pub fn check_directory(field: &str, path: &str) -> Result<String, Invalid> {
    if !path.starts_with('/') || path.len() > MAX_PATH || path.contains(char::is_control) {
        let rule = format!("is not an absolute path of at most {MAX_PATH} bytes, such as /src/app");
        return Err(Invalid::new(field, format!("{} {rule}", quoted(path))));
    }
    Ok(joined(&walk(Vec::new(), path)))
}

/// One name of a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Name<'a> {
    Literal(&'a str),
    /// A shell's pattern, or `*` for a user who is not known.
    Pattern(&'a str),
}

impl<'a> Name<'a> {
    pub fn text(self) -> &'a str {
        let (Self::Literal(text) | Self::Pattern(text)) = self;
        text
    }
}

/// How much of what lies below a folder a call reaches.
#[derive(Clone, Copy, PartialEq)]
pub enum Below {
    Nothing,
    /// What a rule spells out there. `rm -r /tmp/x` is no write of `**/.git/hooks`.
    Named,
    Everything,
}

/// One place that a call's path may mean.
pub struct Location<'a> {
    pub names: Vec<Name<'a>>,
    pub below: Below,
    /// Set where the place is only a guess.
    pub doubt: Option<Doubt>,
    /// False where only deny and ask rules try it.
    pub binds_allows: bool,
    /// It is in the agent's own home, wherever that is.
    pub in_unknown_home: bool,
    /// The bits of the names that it may hold.
    pub bits: u128,
}

/// One of 128 bits for a name. A glob whose literal names' bits a path lacks cannot match it, which settles most.
pub fn bit_of(name: &str) -> u128 {
    1 << (name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 128)
}

pub fn names_of(directory: &str) -> impl Iterator<Item = &str> + Clone {
    directory.split('/').filter(|name| !name.is_empty())
}

fn walk<'a>(mut names: Vec<Name<'a>>, path: &'a str) -> Vec<Name<'a>> {
    for name in names_of(path) {
        match name {
            "." => {}
            ".." => drop(names.pop()),
            name => names.push(Name::Literal(name)),
        }
    }
    names
}

fn joined(names: &[Name]) -> String {
    if names.is_empty() { "/".into() } else { names.iter().flat_map(|name| ["/", name.text()]).collect() }
}

fn directory(path: &str) -> Vec<Name<'_>> {
    walk(Vec::with_capacity(12), path)
}

impl<'a> Workplace<'a> {
    /// As an absolute path, if that is known.
    pub fn absolute(&self, path: &Path) -> Option<String> {
        let is_known = match path.base {
            Base::Home => self.home.is_some(),
            Base::Start => self.workspace.is_some(),
            Base::Root | Base::HomeOf(_) => true,
        };
        is_known.then(|| joined(&walk(self.base(&path.base), &path.rest)))
    }

    /// Where the next call starts after this `cd`. The agent's shell is put back if it leaves the workspace.
    pub fn after_cd(&self, cd: &Path) -> Option<String> {
        let workspace = directory(self.workspace?);
        let reached = Workplace { workspace: self.last_cd.or(self.workspace), ..*self }.absolute(cd)?;
        let stays = reached.len() <= MAX_PATH && directory(&reached).starts_with(&workspace);
        Some(if stays { reached } else { joined(&workspace) })
    }

    pub fn locate(&self, file: &'a File, path: &'a Path, is_read: bool) -> Vec<Location<'a>> {
        let at = |base, doubt, binds_allows| {
            let names = walk(base, &path.rest);
            let in_unknown_home = names.get(1) == Some(&Name::Pattern("*"));
            Location { names, below: Below::Nothing, doubt, binds_allows, in_unknown_home, bits: 0 }
        };
        let mut found = vec![at(self.base(&path.base), None, true)];
        if path.base == Base::Start {
            found.extend(self.last_cd.map(|last| at(directory(last), None, false)));
            // It could start anywhere. Guessing the two usual places finds `.ssh/id`, and leaves `README.md` alone.
            let guesses = self.workspace.is_none().then(|| [self.base(&Base::Home), Vec::new()]);
            found.extend(guesses.into_iter().flatten().map(|base| at(base, Some(Doubt::Workspace), true)));
        }
        if file.reach != Reach::Itself && (path.base != Base::Start || self.workspace.is_some()) {
            let wider: Vec<_> = found.iter().filter_map(|place| self.widened(place, file, is_read)).collect();
            found.extend(wider);
        }
        for place in &mut found {
            let bit = |name: &Name| if let Name::Literal(name) = name { bit_of(name) } else { u128::MAX };
            let own = place.names.iter().map(bit).fold(0, |bits, bit| bits | bit);
            place.bits = if place.below == Below::Nothing { own } else { u128::MAX };
        }
        found
    }

    /// Inside the workspace, a search or a glob counts as its folder alone, or one rule on `.env` would end all search.
    fn widened(&self, place: &Location<'a>, file: &'a File, is_read: bool) -> Option<Location<'a>> {
        if self.workspace.is_some_and(|workspace| place.names.starts_with(&directory(workspace))) {
            return None;
        }
        let mut wider = Location { names: place.names.clone(), ..*place };
        match &file.reach {
            Reach::Matching(patterns) => {
                let named = patterns.iter().take_while(|pattern| *pattern != "**");
                wider.names.extend(named.map(|pattern| Name::Pattern(pattern)));
                if patterns.iter().any(|pattern| pattern == "**") {
                    wider.below = Below::Named;
                }
            }
            _ if is_read && file.definite => wider.below = Below::Everything,
            _ => wider.below = Below::Named,
        }
        Some(wider)
    }

    fn base<'b>(&self, base: &'b Base) -> Vec<Name<'b>>
    where
        'a: 'b,
    {
        let own = |user: &str| self.home.filter(|home| names_of(home).last() == Some(user));
        match base {
            Base::Root => Vec::with_capacity(12),
            Base::Start => directory(self.workspace.unwrap_or(SOMEWHERE)),
            Base::Home => self.home.map_or(vec![Name::Literal("home"), Name::Pattern("*")], directory),
            Base::HomeOf(user) if user == "root" => directory("/root"),
            Base::HomeOf(user) => own(user).map_or(vec![Name::Literal("home"), Name::Literal(user)], directory),
        }
    }
}
