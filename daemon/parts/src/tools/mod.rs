//! Reads a call's arguments by what its tool is known to do.

mod shell;
mod table;

use crate::{
    File, Kind, Part, Parts, Path, Reach, Reason, What, budget::MAX_PARTS, glob, is_unknown, patch, script, values_at,
};
use serde_json::Value;
use table::{FILE, FOLDER, TOOLS};

/// How to read one tool's calls.
#[derive(Clone, Copy, Debug)]
pub struct Tool<'a>(Reading<'a>);

/// The lists are of the fields to read.
#[derive(Clone, Copy, Debug)]
enum Reading<'a> {
    /// If `lasting`, its next call starts where this one ends.
    Shell {
        lines: &'a [&'a str],
        lasting: bool,
    },
    Read(&'a [&'a str]),
    Globs(&'a [&'a str]),
    /// Lists the names in a folder, perhaps by a `pattern`.
    List,
    /// Searches the contents of the files below a folder.
    Search,
    Write(&'a [&'a str]),
    Patch,
    /// Reads if its `command` is `view`, and else writes.
    Editor,
    Fetch(&'a [&'a str]),
    /// Fetches the addresses in a `prompt`.
    Prompt,
    /// Searches the web, or opens a result or an address.
    WebSearch(&'a [&'a str]),
    Script,
    Mapped(Kind, &'a str),
}

impl<'a> Tool<'a> {
    /// An agent's or a vendor's own tool, by the name that a model calls it.
    pub fn builtin(name: &str) -> Option<Tool<'static>> {
        TOOLS.iter().find(|(known, _)| *known == name).map(|(_, reading)| Tool(*reading))
    }

    /// Each built-in name.
    pub fn builtin_names() -> impl Iterator<Item = &'static str> {
        TOOLS.iter().map(|(name, _)| *name)
    }

    /// A tool that an admin mapped. `field` is a dotted path to its command, path or address, or to a list of them. A
    /// command that is a list is a program and its arguments, unless its first item has a space.
    pub fn mapped(kind: Kind, field: &'a str) -> Self {
        Self(Reading::Mapped(kind, field))
    }

    /// The kind of all its calls, without reading one. `None` for a script, and where it depends on the arguments.
    pub fn kind(&self) -> Option<Kind> {
        match self.0 {
            Reading::Shell { .. } => Some(Kind::Shell),
            Reading::Read(_) | Reading::Globs(_) | Reading::List | Reading::Search => Some(Kind::Read),
            Reading::Write(_) | Reading::Patch => Some(Kind::Write),
            Reading::Fetch(_) | Reading::Prompt | Reading::WebSearch(_) => Some(Kind::Fetch),
            Reading::Editor | Reading::Script => None,
            Reading::Mapped(kind, _) => Some(kind),
        }
    }

    /// Free-form input is a string. The time taken is linear in the size of the arguments.
    pub fn parts(&self, arguments: &Value) -> Parts {
        let mut call = Reader { arguments, parts: Parts { kind: self.kind(), ..Parts::default() } };
        call.read(self.0);
        if call.parts.list.len() > MAX_PARTS {
            call.parts.list.truncate(MAX_PARTS);
            call.unknown("the rest of the call", Reason::TooLarge);
        }
        call.parts
    }
}

struct Reader<'a> {
    arguments: &'a Value,
    parts: Parts,
}

impl<'a> Reader<'a> {
    fn read(&mut self, reading: Reading) {
        match reading {
            Reading::Shell { lines, lasting } => self.shell(lines, lasting),
            Reading::Mapped(Kind::Shell, field) => self.shell(&[field], false),
            Reading::Read(fields) | Reading::Write(fields) => self.files(fields),
            Reading::Mapped(Kind::Read | Kind::Write, field) => self.files(&[field]),
            Reading::Globs(fields) => {
                self.required(fields).into_iter().for_each(|it| self.glob(&Path::default(), it, true))
            }
            Reading::List => self.list(),
            Reading::Search => self.folders().into_iter().for_each(|folder| self.file(folder, Reach::Below)),
            Reading::Patch => self.patch(),
            Reading::Editor => {
                let commands = values_at(self.arguments, "command");
                let views = !commands.is_empty() && commands.iter().all(|command| *command == "view");
                self.parts.kind = Some(if views { Kind::Read } else { Kind::Write });
                self.files(FILE);
            }
            Reading::Fetch(fields) => self.required(fields).into_iter().for_each(|url| self.fetch(url)),
            Reading::Mapped(Kind::Fetch, field) => self.read(Reading::Fetch(&[field])),
            Reading::Prompt => self.prompt(),
            Reading::WebSearch(fields) => self.web_search(fields),
            Reading::Script => match known_text(self.arguments) {
                Some(script) => self.parts.list = script::calls(script),
                None if is_unknown(self.arguments) => self.unknown("the script", Reason::Computed),
                // Codex takes only text, so this is another program's tool of that name.
                None => {}
            },
        }
    }

    fn unknown(&mut self, text: &str, reason: Reason) {
        self.parts.list.push(Part::unknown(text, self.parts.kind, reason));
    }

    /// A field that is null counts as left out.
    fn values<'f>(&self, fields: &[&'f str]) -> Vec<(&'f str, &'a Value)> {
        let at = |&field: &&'f str| values_at(self.arguments, field).into_iter().map(move |value| (field, value));
        let fields = if is_unknown(self.arguments) { &fields[..fields.len().min(1)] } else { fields };
        fields.iter().flat_map(at).filter(|(_, value)| !value.is_null()).collect()
    }

    fn text(&mut self, field: &str, value: &'a Value) -> Option<&'a str> {
        let text = known_text(value);
        if text.is_none() && self.parts.list.len() <= MAX_PARTS {
            self.unknown(field, if is_unknown(value) { Reason::Computed } else { Reason::Argument });
        }
        text
    }

    /// The texts in these fields, each of which may be a list.
    fn optional(&mut self, fields: &[&str]) -> Vec<&'a str> {
        let values =
            self.values(fields).into_iter().flat_map(|(field, value)| items(value).iter().map(move |it| (field, it)));
        values.filter_map(|(field, value)| self.text(field, value)).take(MAX_PARTS + 1).collect()
    }

    fn required(&mut self, fields: &[&str]) -> Vec<&'a str> {
        let texts = self.optional(fields);
        if texts.is_empty() && self.parts.list.is_empty() {
            self.unknown(fields.first().unwrap_or(&""), Reason::Argument);
        }
        texts
    }

    fn files(&mut self, fields: &[&str]) {
        for name in self.required(fields) {
            self.file(locate(name), Reach::Itself);
        }
    }

    fn file(&mut self, path: Path, reach: Reach) {
        let (text, file) = (path.to_string(), File { path: Some(path), reach, definite: true });
        let what = if self.parts.kind == Some(Kind::Write) { What::Write(file) } else { What::Read(file) };
        self.parts.list.push(Part::new(&text, what));
    }

    fn folders(&mut self) -> Vec<Path> {
        let named = self.optional(FOLDER);
        if named.is_empty() { vec![Path::default()] } else { named.into_iter().map(locate).collect() }
    }

    fn list(&mut self) {
        match (&self.folders()[..], &self.optional(&["pattern"])[..]) {
            ([folder], [pattern]) => self.glob(folder, pattern, false),
            (folders, []) => folders.iter().for_each(|folder| self.file(folder.clone(), Reach::Itself)),
            _ => self.unknown("pattern", Reason::Argument),
        }
    }

    fn glob(&mut self, folder: &Path, pattern: &str, reads_contents: bool) {
        // Unlike a shell's, these globs may match dot files, so the literal folder is all that is known.
        let (path, _) = glob::locate(folder, &pattern.replace('{', "*"));
        self.file(path, if reads_contents { Reach::Below } else { Reach::Itself });
    }

    fn patch(&mut self) {
        // OpenAI's own tool names one file, and has the changes in `diff`.
        if !self.values(&["path"]).is_empty() {
            self.files(&["path", "move_to"]);
        }
        let patches = match self.arguments {
            Value::Object(_) => self.required(&["patch_text", "input", "patch"]),
            _ if !self.parts.list.is_empty() => Vec::new(),
            patch => self.text("the patch", patch).into_iter().collect(),
        };
        for patch in patches {
            let room = (MAX_PARTS + 1).saturating_sub(self.parts.list.len());
            self.parts.list.extend(patch::writes(patch, &Path::default()).take(room));
        }
    }

    fn fetch(&mut self, url: &str) {
        self.parts.list.push(Part::new(url, What::Fetch(Some(url.into()))));
    }

    fn prompt(&mut self) {
        let texts = self.required(&["prompt", "url"]);
        let words = texts.iter().flat_map(|text| text.split_whitespace());
        for word in words.filter(|word| word.contains("://")).take(MAX_PARTS + 1) {
            // Prose puts brackets and stops around an address.
            let word = word.trim_start_matches(|letter: char| !letter.is_ascii_alphabetic());
            self.fetch(word.trim_end_matches(['.', ',', ';', ')', '>', '"', '\'', '`']));
        }
        if self.parts.list.is_empty() {
            self.parts.list.push(Part::new(texts.first().unwrap_or(&""), What::Fetch(None)));
        }
    }

    fn web_search(&mut self, fields: &[&str]) {
        let opened = self.optional(fields);
        let only_opens = self.arguments.as_object().is_some_and(|object| {
            object
                .iter()
                .all(|(key, value)| !value.is_array() || fields.iter().any(|it| it.split('.').next() == Some(key)))
        });
        // What is not an address is the id of an earlier result.
        let (urls, ids): (Vec<_>, Vec<_>) = opened.into_iter().partition(|name| name.contains([':', '.']));
        if urls.is_empty() || !ids.is_empty() || !only_opens {
            self.parts.list.push(Part::new("a web search", What::Fetch(None)));
        }
        urls.into_iter().for_each(|url| self.fetch(url));
    }
}

fn known_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|_| !is_unknown(value))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Agents trim a path, and expand its `~`.
fn locate(name: &str) -> Path {
    Path::default().join_expanding(name.trim())
}
