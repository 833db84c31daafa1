//! Which files a command's words may name, and what it does to them.

use super::{
    options::{Argument, Arguments, lists},
    syntax::Pattern,
};
use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

pub struct Operand<'a> {
    pub access: Access,
    pub pattern: Cow<'a, str>,
    /// It also reaches all that is below.
    pub recursive: bool,
}

/// A command line, sorted.
struct Sorted<'a> {
    options: Vec<(&'a str, Option<&'a str>)>,
    operands: Vec<&'a str>,
    found: Vec<Operand<'a>>,
}

/// The files that `program` is known to change or to read whole, given the words after it.
pub fn known<'a>(program: &str, words: &'a [Pattern]) -> Vec<Operand<'a>> {
    let (valued, read): (_, fn(&mut Sorted<'a>)) = match program {
        "rm" => ("", |line| line.write(0, line.has("r R recursive"))),
        "rmdir" | "unlink" | "tee" | "sponge" => ("", |line| line.write(0, false)),
        "mkdir" | "mkfifo" => ("m mode", |line| line.write(0, false)),
        "touch" => ("d r t date reference", |line| line.write(0, false)),
        "truncate" | "shred" => ("n r s size reference iterations", |line| line.write(0, false)),
        // In `chmod -x file` the mode reads as an option.
        "chmod" | "chown" | "chgrp" => {
            ("", |line| line.write(usize::from(!line.has("r w x X reference")), line.has("R recursive")))
        }
        "mv" => ("t S target-directory suffix", Sorted::rename),
        "cp" => ("t S target-directory suffix", |line| line.copy(line.has("r R a recursive archive"))),
        "ln" => ("t S target-directory suffix", Sorted::link),
        "install" => ("t g m o S target-directory group mode owner suffix", |line| match line.has("d directory") {
            true => line.write(0, false),
            false => line.copy(false),
        }),
        "rsync" => ("e f rsh exclude include filter exclude-from files-from", Sorted::copy_remote),
        "scp" => ("c i l o F J P S", Sorted::copy_remote),
        "sed" => ("e f l ?i expression file line-length", |line| line.edit("i in-place", "e f expression file")),
        "perl" | "ruby" => ("e E ?i ?I ?M ?m ?F", |line| line.edit("i", "e E")),
        "dd" => ("", |line| line.push(Access::Write, line.prefixed("of="), false)),
        "sort" => ("k o t S T output", |line| line.write_values("o output")),
        "curl" => ("b c d e o u w A D F H T X output output-dir", |line| line.write_values("c o D output output-dir")),
        "wget" => ("o O P output-document directory-prefix", |line| {
            line.write_values("o O P output-document directory-prefix")
        }),
        "unzip" => ("d", |line| line.write_values("d")),
        "zip" => ("x i", |line| line.archive(line.operands.first().copied(), 1)),
        "tar" => ("f C T X file directory exclude", Sorted::tar),
        "grep" | "egrep" | "fgrep" => ("d e f m A B C regexp file include exclude exclude-dir", |line| {
            line.search(line.has("r R recursive dereference-recursive"))
        }),
        "rg" | "ag" | "ack" => ("e f g j m r t A B C M T regexp file glob type max-count max-depth", |line| {
            line.search(!line.has("files"))
        }),
        "find" => return find(words),
        _ => return Vec::new(),
    };
    let mut line = Sorted { options: Vec::new(), operands: Vec::new(), found: Vec::new() };
    for argument in Arguments::new(words, valued) {
        match argument {
            Argument::Option { name, value } => line.options.push((name, value)),
            Argument::Operand(word) => line.operands.push(word),
        }
    }
    read(&mut line);
    line.found
}

/// What in a word could be a file's name: all of it, and what `--key=FILE`, `@FILE`, `-iFILE` or `FILE:/mount` hold.
pub fn candidates(word: &str) -> impl Iterator<Item = &str> {
    let whole = match word.strip_prefix('-') {
        None => Some(word),
        Some(option) => option.get(1..).filter(|value| value.starts_with(['/', '~', super::syntax::HOME])),
    };
    let is_separator = |byte: &u8| matches!(byte, b'=' | b'@' | b':');
    let has_pieces = word.as_bytes().iter().any(is_separator) && (!word.contains("://") || word.starts_with("file:"));
    let pieces = has_pieces.then(|| word.split(['=', '@', ':']).filter(|piece| piece.contains(['/', '.'])));
    whole.into_iter().chain(pieces.into_iter().flatten()).filter(|name| !name.is_empty())
}

impl<'a> Sorted<'a> {
    fn has(&self, names: &str) -> bool {
        self.options.iter().any(|(name, _)| lists(names, name))
    }

    fn values(&self, names: &str) -> Vec<&'a str> {
        self.options.iter().filter(|(name, _)| lists(names, name)).filter_map(|(_, value)| *value).collect()
    }

    fn prefixed(&self, prefix: &str) -> Vec<&'a str> {
        self.operands.iter().filter_map(|operand| operand.strip_prefix(prefix)).collect()
    }

    fn after(&self, skipped: usize) -> Vec<&'a str> {
        self.operands.get(skipped..).unwrap_or_default().into()
    }

    fn push<P: Into<Cow<'a, str>>>(&mut self, access: Access, names: impl IntoIterator<Item = P>, recursive: bool) {
        let named = names.into_iter().map(Into::into).filter(|name| !matches!(&**name, "" | "-"));
        self.found.extend(named.map(|pattern| Operand { access, pattern, recursive }));
    }

    fn write(&mut self, skipped: usize, recursive: bool) {
        self.push(Access::Write, self.after(skipped), recursive);
    }

    fn write_values(&mut self, names: &str) {
        self.push(Access::Write, self.values(names), false);
    }

    /// Leaves the sources as the operands.
    fn copy(&mut self, recursive: bool) {
        let named = self.values("t target-directory").pop();
        if let Some(target) = named.or_else(|| self.operands.pop()) {
            self.copy_to(target, recursive);
        }
    }

    fn copy_to(&mut self, target: &'a str, recursive: bool) {
        self.push(Access::Write, [target], false);
        // The target may be a folder. No path is longer than this, which bounds the copies.
        if target.len() <= super::MAX_PATH {
            let names = self.after(0).into_iter().filter_map(|source| source.rsplit('/').next());
            let names = names.filter(|name| !matches!(*name, "" | "." | "..")).take(256);
            self.push(Access::Write, names.map(|name| format!("{target}/{name}")), false);
        }
        if recursive {
            self.push(Access::Read, self.after(0), true);
        }
    }

    fn copy_remote(&mut self) {
        let is_remote = |name: &str| name.split('/').next().is_some_and(|first| first.contains(':'));
        match self.operands.pop() {
            Some(target) if !is_remote(target) => self.copy_to(target, true),
            _ => self.push(Access::Read, self.after(0), true),
        }
    }

    fn rename(&mut self) {
        self.copy(true);
        self.write(0, true);
    }

    fn link(&mut self) {
        if self.operands.len() == 1 && !self.has("t target-directory") {
            self.copy_to(".", false)
        } else {
            self.copy(false)
        }
    }

    /// The first operand is the script, unless an option gives that.
    fn edit(&mut self, in_place: &str, script: &str) {
        if self.has(in_place) {
            // BSD's `sed -i ''` has the suffix as a word of its own.
            self.operands.retain(|operand| !operand.is_empty());
            self.write(usize::from(!self.has(script)), false);
        }
    }

    fn search(&mut self, recursive: bool) {
        if recursive {
            let folders = self.after(usize::from(!self.has("e f regexp file")));
            self.push(Access::Read, if folders.is_empty() { vec!["."] } else { folders }, true);
        }
    }

    fn archive(&mut self, archive: Option<&'a str>, skipped: usize) {
        self.push(Access::Write, archive, false);
        self.push(Access::Read, self.after(skipped), true);
    }

    fn tar(&mut self) {
        // In `tar czf FILE` the options have no dash.
        let is_mode = |word: &&str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let mode =
            self.operands.first().copied().filter(|_| !self.has("c x t r u create extract list")).filter(is_mode);
        let mode = mode.unwrap_or_default();
        let archive = if mode.contains('f') { self.operands.get(1).copied() } else { self.values("f file").pop() };
        if mode.contains('x') || self.has("x extract") {
            self.write_values("C directory");
        } else if mode.contains(['c', 'r', 'u']) || self.has("c r u create") {
            let folder = self.values("C directory").pop().filter(|folder| folder.len() <= super::MAX_PATH);
            let members = self.after(usize::from(!mode.is_empty()) + usize::from(mode.contains('f')));
            let placed = members.into_iter().take(256).map(|member| match folder {
                Some(folder) if !member.starts_with(['/', '~', super::syntax::HOME]) => format!("{folder}/{member}"),
                _ => member.into(),
            });
            self.push(Access::Write, archive, false);
            self.push(Access::Read, placed, true);
        }
    }
}

/// What `find` does to the files below its folders, where its own words show that.
fn find(words: &[Pattern]) -> Vec<Operand<'_>> {
    let runs = |programs| words.windows(2).any(|pair| lists("-exec -execdir", &pair[0]) && lists(programs, &pair[1]));
    let access = if words.iter().any(|word| word == "-delete") || runs("rm") {
        Access::Write
    } else if runs("cat head tail cp grep rg") {
        Access::Read
    } else {
        return Vec::new();
    };
    let folders = words.iter().skip_while(|word| lists("-H -L -P", word));
    let folders = folders.take_while(|word| !word.starts_with(['-', '(', '!']));
    // Which files below it deletes depends on its tests, so only the folder counts as written.
    folders.map(|folder| Operand { access, pattern: folder.into(), recursive: access == Access::Read }).collect()
}
