//! The arguments of a shell tool.

use super::{Reader, items, known_text, table::DIRECTORIES};
use crate::{
    File, Part, Path, Reach, Reason, What,
    budget::{Budget, MAX_PARTS},
    shell::Shell,
};
use serde_json::Value;

impl Reader<'_> {
    pub(super) fn shell(&mut self, fields: &[&str], lasting: bool) {
        let values = self.values(fields);
        // Polling a session, restarting the shell and watching a WebSocket run nothing.
        if values.is_empty() && fields != ["chars"] && self.values(&["restart", "ws"]).is_empty() {
            return self.unknown(fields.first().unwrap_or(&""), Reason::Argument);
        }
        for url in self.optional(&["ws.url"]) {
            self.fetch(url);
        }
        let directory = match self.values(DIRECTORIES)[..] {
            [] => Some(Path::default()),
            [(_, directory)] => known_text(directory).map(|directory| Path::default().join_expanding(directory)),
            [(field, _), ..] => return self.unknown(field, Reason::Argument),
        };
        let mut budget = Budget::default();
        let mut list = Vec::with_capacity(32);
        if let Some(path) = directory.clone().filter(|path| *path != Path::default()) {
            let (text, file) = (path.to_string(), File { path: Some(path), reach: Reach::Itself, definite: false });
            list.push(Part::new(&text, What::Read(file)));
        }
        let mut shell = Shell::new(directory, &mut list, &mut budget);
        // Codex can be told which program is the shell, and OpenAI's tool which variables to set.
        for (_, program) in self.values(&["shell"]).into_iter().filter(|(_, it)| !known_text(it).is_some_and(is_shell))
        {
            shell.read_words([known_text(program)].into_iter());
        }
        for (_, variables) in
            self.values(&["env"]).into_iter().filter(|(_, it)| it.as_object().is_none_or(|it| !it.is_empty()))
        {
            let set = |(name, value): (&String, &Value)| format!("{name}={}", value.as_str().unwrap_or_default());
            let set: Vec<_> = variables.as_object().into_iter().flatten().map(set).collect();
            shell.read_words(["env"].into_iter().chain(set.iter().map(String::as_str)).map(Some));
        }
        for (field, value) in values {
            let is_line = |first: &Value| field == "commands" || first.as_str().is_some_and(|it| it.contains(' '));
            match value.as_array().filter(|words| !words.first().is_some_and(is_line)) {
                Some(words) => shell.read_words(words.iter().map(known_text)),
                None => {
                    let lines = items(value).iter().take(MAX_PARTS + 1).filter_map(|line| self.text(field, line));
                    lines.for_each(|line| shell.read_line(line));
                    if items(value).len() > MAX_PARTS {
                        self.unknown(field, Reason::TooLarge);
                    }
                }
            }
        }
        self.parts.last_cd = shell.last_cd().filter(|_| lasting);
        list.append(&mut self.parts.list);
        self.parts.list = list;
    }
}

fn is_shell(program: &str) -> bool {
    let name = program.strip_prefix("/usr/bin/").or(program.strip_prefix("/bin/")).unwrap_or(program);
    matches!(name, "sh" | "bash" | "dash" | "zsh")
}
