//! `--command`: the words that a rule gives, against those of one simple command.

use super::{Doubt, Fault, Truth, glob::Glob, words};
use toolgate_parts::{Command, Word};

pub const EXAMPLE: &str = "Write one command's first words, like 'git push --force'";

pub enum CommandPattern {
    /// An allow: the command begins with exactly these words.
    Start(Vec<Glob>),
    /// A deny or ask: the command has these words, however it arranges them.
    Loose(Loose),
}

pub struct Loose {
    /// The `curl` of `curl | sh`.
    fed_by: Option<Glob>,
    program: Glob,
    plain: Vec<Glob>,
    /// From here on the plain words are globs, which may stand at any later place.
    floating: usize,
    options: Vec<String>,
}

impl CommandPattern {
    pub fn new(text: &str, refuses: bool) -> Result<Self, Fault> {
        let mut words = words::split(text)?;
        let glob = |word: &words::Written| Glob::new(&word.glob).map_err(|problem| Fault::new(word.at, problem));
        let base_name = |word: &words::Written| {
            let name = word.glob.rsplit('/').next().filter(|name| !name.is_empty() && !name.starts_with('-'));
            let name = name.filter(|_| !is_assignment(&word.glob) && !word.is_pipe);
            let name = name.ok_or_else(|| Fault::new(word.at, "expected a program's name"))?;
            Glob::new(name).map_err(|problem| Fault::new(word.at, problem))
        };
        let mut fed_by = None;
        if let ([source, pipe, _, ..], true) = (words.as_slice(), refuses)
            && pipe.is_pipe
        {
            fed_by = Some(base_name(source)?);
            words.drain(..2);
        }
        if let Some(pipe) = words.iter().find(|word| word.is_pipe) {
            let problem = "each command of a pipe is judged by itself. Only a deny or ask may start with 'PROGRAM |'";
            return Err(Fault::new(pipe.at, problem));
        }
        let Some((program, rest)) = words.split_first() else { return Err(Fault::new(0, "expected a program's name")) };
        if !refuses {
            return words.iter().map(glob).collect::<Result<_, _>>().map(Self::Start);
        }
        let (mut plain, mut options) = (Vec::new(), Vec::<String>::new());
        for word in rest {
            match glob(word)? {
                pattern if !is_option(&word.glob) || options.iter().any(|option| option == "--") => plain.push(pattern),
                Glob::Literal(option) => options.push(option),
                _ => return Err(Fault::new(word.at, "an option is no glob here. '--force' covers '--force=…' too")),
            }
        }
        let floating = plain.iter().rposition(|word| word.literal().is_some()).map_or(0, |last| last + 1);
        Ok(Self::Loose(Loose { fed_by, program: base_name(program)?, plain, floating, options }))
    }

    /// The program's base name and the first plain word that a command must have, as far as they are literal.
    pub fn key(&self) -> (Option<&str>, Option<&str>) {
        match self {
            Self::Loose(loose) => (loose.program.literal(), loose.plain.first().and_then(Glob::literal)),
            Self::Start(words) => {
                let mut words = words.iter().map(Glob::literal).skip_while(|word| word.is_some_and(is_assignment));
                let program = words.next().flatten().and_then(|path| path.rsplit('/').next());
                (program, words.next().flatten().filter(|word| !is_option(word)))
            }
        }
    }

    pub fn holds(&self, command: &Command) -> Truth {
        match self {
            Self::Loose(loose) => loose.holds(command),
            Self::Start(wanted) => {
                let mut words = command.assignments.iter().chain(&command.words);
                let fits = |glob: &Glob, word: Option<&Word>| match word {
                    Some(Word::Literal(text) | Word::Glob(text)) => glob.matches(text).into(),
                    Some(word) => Truth::from(could_be(word, glob)).at_most(Doubt::Word),
                    None => Truth::No,
                };
                // Or `*/ls` would allow `A=/ls rm`.
                let names_program = wanted.len() > command.assignments.len() || command.words.is_empty();
                Truth::from(names_program).and(|| Truth::all(wanted.iter().map(|glob| fits(glob, words.next()))))
            }
        }
    }
}

/// The words that could be the first plain one after the program. `None` stands for one that is not literal.
pub fn first_words(command: &Command) -> impl Iterator<Item = Option<&str>> {
    let (mut after_option, mut done) = (false, false);
    command.words.iter().skip(1).map_while(move |word| {
        let (text, was_done) = (word.literal(), done);
        done = !after_option && !text.is_some_and(is_option);
        after_option = text.is_some_and(is_option);
        (!was_done).then_some(text)
    })
}

impl Loose {
    fn holds(&self, command: &Command) -> Truth {
        if let Some(source) = &self.fed_by {
            // `curl | *` means a download that is run, and not every use of one.
            let counts = command.runs_input || self.program.literal().is_some();
            if !counts || !command.fed_by.iter().any(|program| source.matches(program)) {
                return Truth::No;
            }
        }
        let Some((first, rest)) = command.words.split_first() else { return Truth::No };
        let program = match (command.program(), first) {
            (Some(name), _) => self.program.matches(name).into(),
            (None, Word::Unknown { splits: true, .. }) => return Truth::Unknown(Doubt::Word),
            (None, Word::Unknown { suffix, .. }) => Truth::from(self.program.could_match("", suffix)),
            (None, _) => Truth::Yes,
        };
        let program = if command.program().is_some() { program } else { program.at_most(Doubt::Word) };
        let values = command.options_with_values();
        program.and(|| match self.is_met_by(rest, values, false) {
            true => Truth::Yes,
            false if rest.iter().all(|word| word.literal().is_some()) => Truth::No,
            false => Truth::from(self.is_met_by(rest, values, true)).at_most(Doubt::Word),
        })
    }

    /// With `guessing`, a computed word is taken for whatever helps the rule.
    fn is_met_by(&self, words: &[Word], take_a_value: &[&str], guessing: bool) -> bool {
        // For each count of the rule's plain words that may have been met, how many computed words are left for options.
        let mut spare = [None; words::MAX_WORDS + 1];
        spare[0] = Some(0);
        let all = self.plain.len();
        let (mut seen, mut previous, mut ended) = (Options::default(), None::<&Word>, false);
        for word in words {
            let before = previous.replace(word);
            let is_value = before.and_then(Word::literal).is_some_and(|option| take_a_value.contains(&option));
            let follows_option = !ended && before.is_some_and(|word| takes_next(word, guessing));
            let option = start_of(word).filter(|text| !ended && !is_value && is_option(text));
            if let Some(text) = option {
                seen.texts.push(text);
                ended = word.literal() == Some("--");
            } else if let Some(option) = before.and_then(Word::literal).filter(|_| follows_option) {
                seen.values.push((option, word));
            }
            let (is_guess, splits) = match word {
                Word::Unknown { splits, .. } => (guessing && (*splits || !is_value), guessing && *splits),
                Word::Glob(_) => (guessing, false),
                Word::Literal(_) => (false, false),
            };
            if splits && spare.iter().any(Option::is_some) {
                return true;
            }
            let may_be_option = is_guess && !ended && may_be_option(word);
            for met in (0..=all).rev() {
                let Some(left) = spare[met].take() else { continue };
                let fits = |glob: &Glob| match word {
                    Word::Literal(text) | Word::Glob(text) if glob.matches(text) => true,
                    _ => is_guess && could_be(word, glob),
                };
                if option.is_none() && self.plain.get(met).is_some_and(fits) {
                    spare[met + 1] = spare[met + 1].max(Some(left));
                }
                if may_be_option || option.is_some() || follows_option || met >= self.floating {
                    spare[met] = Some(left + usize::from(may_be_option));
                }
            }
        }
        spare[all].is_some_and(|left| seen.missing(&self.options, guessing) <= left)
    }
}

/// The options that a command gives.
#[derive(Default)]
struct Options<'a> {
    texts: Vec<&'a str>,
    /// An option, and the word after it.
    values: Vec<(&'a str, &'a Word)>,
}

impl Options<'_> {
    /// How many more words it would take. All missing letters fit into one.
    fn missing(&self, wanted: &[String], guessing: bool) -> usize {
        let (mut words, mut letters) = (0, false);
        for option in wanted.iter().filter(|option| !self.has(option, guessing)) {
            match cluster(option) {
                Some(cluster) => letters |= !cluster.chars().all(|letter| self.has_letter(letter)),
                None => words += 1,
            }
        }
        words + usize::from(letters)
    }

    fn has(&self, option: &str, guessing: bool) -> bool {
        let whole =
            |text: &&str| text.strip_prefix(option).is_some_and(|rest| rest.is_empty() || rest.starts_with('='));
        let apart = |(name, value): (&str, &str)| {
            let is_value = |word: &Word| word.literal() == Some(value) || guessing && word.could_be(value);
            self.values.iter().any(|(given, word)| *given == name && is_value(word))
        };
        self.texts.iter().any(whole) || option.split_once('=').is_some_and(apart)
    }

    fn has_letter(&self, letter: char) -> bool {
        let has = |text: &&str| text.chars().skip(1).take_while(char::is_ascii_alphanumeric).any(|own| own == letter);
        self.texts.iter().any(has)
    }
}

/// The letters of `-rf`. With a letter that comes back, as in `-delete`, it is one option.
fn cluster(option: &str) -> Option<&str> {
    let letters = option.strip_prefix('-').filter(|rest| rest.bytes().all(|byte| byte.is_ascii_alphanumeric()))?;
    let comes_back = |(at, letter): (usize, char)| letters[at..].trim_start_matches(letter).contains(letter);
    (!letters.char_indices().any(comes_back)).then_some(letters)
}

pub fn is_option(text: &str) -> bool {
    text.len() > 1 && text.starts_with('-')
}

fn is_assignment(text: &str) -> bool {
    text.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || "_+".contains(c)))
}

/// The text that a word is sure to start with.
fn start_of(word: &Word) -> Option<&str> {
    let (Word::Literal(text) | Word::Glob(text) | Word::Unknown { prefix: text, .. }) = word;
    Some(text.as_str()).filter(|text| !text.is_empty())
}

/// `--message="$text"` is that option, and no other.
fn may_be_option(word: &Word) -> bool {
    matches!(word, Word::Unknown { prefix, .. } if prefix.is_empty() || prefix.starts_with('-') && !prefix.contains('='))
}

fn takes_next(word: &Word, guessing: bool) -> bool {
    // `--no-pager` and its like switch something off.
    let may_take = |text: &str| is_option(text) && !text.contains('=') && !text.starts_with("--no-");
    guessing && may_be_option(word) || start_of(word).is_some_and(may_take)
}

fn could_be(word: &Word, glob: &Glob) -> bool {
    let slashes = |text: &str| text.matches('/').count();
    match word {
        Word::Unknown { prefix, suffix, splits } => *splits || glob.could_match(prefix, suffix),
        Word::Glob(own) => glob.literal().is_some_and(|text| slashes(text) == slashes(own) && word.could_be(text)),
        Word::Literal(text) => glob.matches(text),
    }
}
