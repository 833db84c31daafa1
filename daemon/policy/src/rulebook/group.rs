//! The conditional rules of one pattern, with their commands found by program and first word.

use super::rule::Rule;
use crate::conditions::{CommandPattern, first_words};
use std::collections::HashMap;
use toolgate_parts::Command;

#[derive(Default)]
pub struct Group {
    rules: Vec<Rule>,
    /// The commands of the rules that have no paths.
    by_program: HashMap<String, ByWord>,
    any_program: Vec<Entry>,
    with_paths: Vec<usize>,
    /// Those with comparisons alone.
    others: Vec<usize>,
}

#[derive(Default)]
struct ByWord {
    by_word: HashMap<String, Vec<Entry>>,
    any_word: Vec<Entry>,
}

/// Which rule, and which of its commands.
type Entry = (usize, usize);

impl Group {
    pub fn new(rules: Vec<Rule>) -> Self {
        let mut group = Self::default();
        for (at, condition) in rules.iter().enumerate().filter_map(|(at, rule)| Some((at, rule.condition.as_ref()?))) {
            match (&condition.paths, condition.commands.as_slice()) {
                (Some(_), _) => group.with_paths.push(at),
                (None, []) => group.others.push(at),
                (None, commands) => {
                    commands.iter().enumerate().for_each(|(which, command)| group.list_for(command).push((at, which)));
                }
            }
        }
        Self { rules, ..group }
    }

    fn list_for(&mut self, command: &CommandPattern) -> &mut Vec<Entry> {
        let (Some(program), word) = command.key() else { return &mut self.any_program };
        let ByWord { by_word, any_word } = self.by_program.entry(program.into()).or_default();
        word.map_or(any_word, |word| by_word.entry(word.into()).or_default())
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub fn with_paths(&self) -> impl Iterator<Item = &Rule> {
        self.with_paths.iter().filter_map(|at| self.rules.get(*at))
    }

    pub fn with_comparisons_alone(&self) -> impl Iterator<Item = &Rule> {
        self.others.iter().filter_map(|at| self.rules.get(*at))
    }

    /// Visits each rule's command that this one may meet, and every one for a command that is unknown.
    pub fn visit_commands<'a>(
        &'a self,
        command: Option<&Command>,
        mut visit: impl FnMut(&'a Rule, &'a CommandPattern),
    ) {
        let mut visit_all = |entries: &[Entry]| {
            let found = |&(at, which): &Entry| {
                let rule = self.rules.get(at)?;
                Some((rule, rule.condition.as_ref()?.commands.get(which)?))
            };
            entries.iter().filter_map(found).for_each(|(rule, pattern)| visit(rule, pattern));
        };
        visit_all(&self.any_program);
        let Some((command, program)) = command.and_then(|command| Some((command, command.program()?))) else {
            let lists = self.by_program.values().flat_map(|own| own.by_word.values().chain([&own.any_word]));
            return lists.for_each(|entries| visit_all(entries));
        };
        let Some(ByWord { by_word, any_word }) = self.by_program.get(program) else { return };
        visit_all(any_word);
        let Some(mut words) = first_words(command).collect::<Option<Vec<_>>>() else {
            return by_word.values().for_each(|entries| visit_all(entries));
        };
        words.sort_unstable();
        words.dedup();
        words.into_iter().filter_map(|word| by_word.get(word)).for_each(|entries| visit_all(entries));
    }
}
