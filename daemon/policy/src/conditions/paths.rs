//! `--path` on a policy: globs over the files that a call names.

use super::glob::{Glob, NameGlobs};
use super::workplace::{Below, Location, Name, Workplace, bit_of, names_of};
use super::{Doubt, Fault, Truth, split_exceptions};
use crate::validate::Invalid;
use toolgate_parts::glob_matches;

const EXAMPLE: &str = "Write it like '~/.ssh/**', '$WORKSPACE/src/**', '**/.env' or '!/tmp/**'";
/// Where users' homes are. `*` is any one name.
const HOMES: [&str; 3] = ["/home/*", "/root", "/var/home/*"];

pub struct Paths {
    covered: Vec<PathGlob>,
    excepted: Vec<PathGlob>,
}

struct PathGlob {
    start: Start,
    names: NameGlobs,
    bits: u128,
}

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Root,
    Home,
    Workspace,
}

impl Paths {
    pub fn new(globs: &[String]) -> Result<Self, Invalid> {
        let (covered, excepted) = split_exceptions(globs, EXAMPLE, PathGlob::new)?;
        Ok(Self { covered, excepted })
    }

    /// A deny or ask holds if any reading of the path meets it, and an allow only if each does.
    pub fn hold(&self, places: &[Location], workplace: &Workplace, refuses: bool) -> Truth {
        let holds_at = |place: &Location| {
            // Whichever side keeps a call out is read widely.
            let any = |globs: &[PathGlob], widely, any_home| {
                let suspects = globs.iter().filter(|glob| glob.bits & place.bits == glob.bits);
                Truth::any(suspects.map(|glob| glob.covers(&Attempt { place, workplace, widely, any_home })))
            };
            any(&self.covered, refuses, refuses).and(|| !any(&self.excepted, !refuses, false))
        };
        if refuses {
            let guessed = |place: &Location, truth: Truth| place.doubt.map_or(truth, |doubt| truth.at_most(doubt));
            return Truth::any(places.iter().map(|place| guessed(place, holds_at(place))));
        }
        Truth::all(places.iter().filter(|place| place.binds_allows).map(holds_at))
    }
}

struct Attempt<'a> {
    place: &'a Location<'a>,
    workplace: &'a Workplace<'a>,
    /// Whether it is enough that some of the files meant are covered.
    widely: bool,
    any_home: bool,
}

impl PathGlob {
    fn new(text: &str) -> Result<Self, Fault> {
        let starts = [
            ("~", Start::Home),
            ("$HOME", Start::Home),
            ("${HOME}", Start::Home),
            ("$WORKSPACE", Start::Workspace),
            ("${WORKSPACE}", Start::Workspace),
            ("", Start::Root),
        ];
        let read = |(word, start): (&str, Start)| {
            let rest = text.strip_prefix(word)?;
            Some((start, rest.strip_prefix('/').or(Some(rest).filter(|rest| rest.is_empty() && !word.is_empty()))?))
        };
        let anywhere = (text == "**" || text.starts_with("**/")).then_some((Start::Root, text));
        let (start, rest) = starts.into_iter().find_map(read).or(anywhere).ok_or_else(|| {
            Fault::new(0, "paths are compared as absolute ones, so a glob starts with /, ~/, $WORKSPACE/ or **/")
        })?;
        let skipped = text.len() - rest.len();
        if rest.ends_with('/') {
            return Err(Fault::new(text.len() - 1, "no path ends in a slash. For a folder and all in it, end in /**"));
        }
        if let Some(at) = ["$WORKSPACE", "$HOME", "${"].iter().find_map(|variable| rest.find(variable)) {
            return Err(Fault::new(skipped + at, "a variable may stand only at the start"));
        }
        let names = NameGlobs::new(rest).map_err(|(at, problem)| Fault::new(skipped + at, problem))?;
        Ok(Self { start, bits: names.literals().fold(0, |bits, name| bits | bit_of(name)), names })
    }

    fn covers(&self, attempt: &Attempt) -> Truth {
        let under = |directory, any_user| Truth::from(self.covers_under(directory, any_user, attempt));
        let Workplace { workspace, home, .. } = *attempt.workplace;
        match self.start {
            Start::Root => under("/", false),
            Start::Workspace => match workspace {
                Some(workspace) => under(workspace, false),
                None => self.covers_anywhere(attempt, Doubt::Workspace),
            },
            Start::Home => {
                let own = match home {
                    Some(home) => under(home, false),
                    None if attempt.place.in_unknown_home => under("/home/*", true),
                    None => self.covers_anywhere(attempt, Doubt::Home),
                };
                own.or(|| Truth::any(HOMES.iter().filter(|_| attempt.any_home).map(|home| under(home, true))))
            }
        }
    }

    fn covers_under(&self, directory: &str, any_user: bool, attempt: &Attempt) -> bool {
        let &Attempt { place, widely, .. } = attempt;
        let mut rest = place.names.as_slice();
        for wanted in names_of(directory) {
            let Some((name, after)) = rest.split_first() else { return widely && place.below != Below::Nothing };
            if !(is_named(wanted, name, widely) || any_user && wanted == "*") {
                return false;
            }
            rest = after;
        }
        let fits = |glob: &Glob, name: &Name| fits(glob, name, widely);
        let itself = self.names.matches(rest, fits);
        match place.below {
            Below::Nothing => itself,
            below if widely => itself || self.names.leads_below(rest, below == Below::Everything, fits),
            _ => itself && self.names.covers_all_below(),
        }
    }

    /// With its start unknown, a glob can still be ruled out by the names after it.
    fn covers_anywhere(&self, &Attempt { place, widely, .. }: &Attempt, doubt: Doubt) -> Truth {
        let starts = if self.names.starts_anywhere() { 0 } else { place.names.len() };
        let mut rests = (0..=starts).filter_map(|start| place.names.get(start..));
        // A `*` could be anything, and with the start unknown too, that would rule nothing out.
        let fits = |glob: &Glob, name: &Name| fits(glob, name, widely && name.text() != "*");
        Truth::from(rests.any(|rest| self.names.matches(rest, fits))).at_most(doubt)
    }
}

fn is_named(wanted: &str, name: &Name, widely: bool) -> bool {
    name.text() == wanted || matches!(name, Name::Pattern(pattern) if widely && glob_matches(pattern, wanted))
}

fn fits(glob: &Glob, name: &Name, widely: bool) -> bool {
    glob.literal().map_or_else(|| glob.matches(name.text()), |wanted| is_named(wanted, name, widely))
}
