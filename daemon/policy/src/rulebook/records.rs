//! What the audit trail keeps of a call's parts, and how much of the call can be had back from that.

use super::Rulebook;
use super::reading::{Call, Reading, Script, Values};
use crate::conditions::{Workplace, host_of, is_option, quote};
use serde_json::Value;
use toolgate_api::{Callee, Hints, LocalKind, RecordedPart};
use toolgate_parts::{Base, Command, File, Part, Path, Reach, Reason, Unknown, What, Word};

/// For one call. A part with no text stands for those past them.
pub const MAX_RECORDED_PARTS: usize = 64;
const MAX_RECORDED_BYTES: usize = 8 << 10;
const MAX_START: usize = 256;

impl Reading<'_> {
    pub fn records(&self, workplace: &Workplace) -> Vec<RecordedPart> {
        let calls = std::iter::once(&self.call).chain(self.script.iter().flat_map(|script| &script.calls));
        let own_name = || self.call.names.first().map(|name| name.text.clone()).unwrap_or_default();
        let unknown = || RecordedPart {
            name: self.call.kind.map_or_else(own_name, |kind| kind.name().into()),
            more: true,
            ..RecordedPart::default()
        };
        let (mut kept, mut bytes) = (Vec::<RecordedPart>::new(), 0);
        let unknown_call = self.script.as_ref().and_then(|script| script.unknown.as_ref()).map(|_| unknown());
        for part in calls.flat_map(|call| records_of(call, workplace)).chain(unknown_call) {
            if kept.contains(&part) {
                continue;
            }
            let texts = [&part.tool, &part.command, &part.start, &part.path, &part.host];
            bytes += part.name.len() + texts.into_iter().flatten().map(String::len).sum::<usize>();
            if kept.len() == MAX_RECORDED_PARTS || bytes > MAX_RECORDED_BYTES {
                kept.push(unknown());
                break;
            }
            kept.push(part);
        }
        kept
    }
}

fn records_of<'a>(call: &'a Call, workplace: &'a Workplace) -> impl Iterator<Item = RecordedPart> {
    let tool = call.scripted.as_ref().map(|(callee, _)| callee.audit_name());
    let name = call.kind.map(|kind| kind.name().into()).or(tool.clone()).filter(|_| call.parts.is_empty());
    let whole = name.map(|name| RecordedPart { name, tool: tool.clone(), ..RecordedPart::default() });
    call.parts
        .iter()
        .filter_map(move |part| Some(RecordedPart { tool: tool.clone(), ..record_of(part, workplace)? }))
        .chain(whole)
}

fn record_of(part: &Part, workplace: &Workplace) -> Option<RecordedPart> {
    let named = || Some(RecordedPart { name: part.kind()?.name().into(), ..RecordedPart::default() });
    Some(match &part.what {
        // Any word of a command may be a file that it reads, or a secret.
        What::Read(File { definite: false, .. }) => return None,
        What::Read(file) | What::Write(file) => RecordedPart {
            path: file.path.as_ref().map(|path| workplace.absolute(path).unwrap_or_else(|| path.to_string())),
            operand: !file.definite,
            more: file.reach != Reach::Itself || file.path.is_none(),
            ..named()?
        },
        What::Command(command) => {
            let (start, more) = start_of(command);
            let summary = command.summary().filter(|summary| summary.len() <= MAX_START);
            RecordedPart {
                start: start.filter(|start| Some(start) != summary.as_ref()),
                command: summary,
                more,
                ..named()?
            }
        }
        What::Fetch(url) => {
            let target = url.as_deref().and_then(host_of);
            let host = target.map(|to| if [80, 443].contains(&to.port) { to.host.to_string() } else { to.to_string() });
            RecordedPart { host, more: url.is_some(), ..named()? }
        }
        What::Call(_) | What::Unknown(_) => RecordedPart { more: true, ..named()? },
    })
}

/// The `--command` that would allow it, as far as its subcommand, and whether there is more to the command.
fn start_of(command: &Command) -> (Option<String>, bool) {
    let subcommand = command.subcommand().map(|(at, _)| at);
    // Or `git --version` would ask for all of git.
    let by_option = command.words.get(1).and_then(Word::literal).is_some_and(is_option) && command.has_subcommands();
    let count = 1 + subcommand.unwrap_or(by_option.into());
    let without_value = |text: &str| match text.split_once('=') {
        Some((name, _)) => quote(name) + "=*",
        None if text.starts_with("--") || text.len() == 2 => quote(text),
        None => quote(&text[..text.floor_char_boundary(2)]) + "*",
    };
    let assignments = command.assignments.iter().map(|word| {
        let (Word::Literal(text) | Word::Glob(text) | Word::Unknown { prefix: text, .. }) = word;
        text.contains('=').then(|| without_value(text))
    });
    let words = command.words.iter().take(count).enumerate().map(|(at, word)| match word.literal() {
        text if at == 0 || Some(at) == subcommand => text.map(quote),
        text => Some(text.filter(|text| is_option(text)).map_or("*".into(), without_value)),
    });
    let start = assignments.chain(words).collect::<Option<Vec<_>>>().map(|words| words.join(" "));
    let start = start.filter(|start| start.len() <= MAX_START);
    let more = command.words.len() > count || command.runs_input || start.as_ref().is_none_or(|own| own.contains('*'));
    (start, more)
}

impl Rulebook {
    /// A recorded call, with an unknown wherever the record leaves something out. `at_worst` adds the parts that may
    /// have been there.
    pub(super) fn reread(
        &self,
        callee: &Callee,
        hints: Hints,
        parts: &[RecordedPart],
        at_worst: bool,
    ) -> Reading<'static> {
        let rebuilt = |callee: &Callee, hints, own: &[&RecordedPart]| {
            let (mut call, is_script, _) = self.read_one(callee, hints, Values::Unseen);
            let kinds: Vec<_> = own.iter().filter_map(|part| LocalKind::named(&part.name)).collect();
            // The text editor's kind is in its arguments. Any other's must be what these mappings say.
            call.kind = call.kind.or(kinds.first().copied().filter(|_| is_script));
            if call.kind.is_some_and(|kind| kinds.contains(&kind)) {
                call.parts = own.iter().flat_map(|part| parts_from(part, at_worst)).collect();
            } else if at_worst && call.kind == Some(LocalKind::Shell) {
                call.parts.extend([What::Read, What::Write].map(|what| untold(what(any_file(true)))));
            }
            (call.kind.is_none() && is_script, call)
        };
        let of = |tool: Option<&String>| parts.iter().filter(|part| part.tool.as_ref() == tool).collect::<Vec<_>>();
        let (is_script, call) = rebuilt(callee, hints, &of(None));
        if !is_script {
            return Reading { call, script: None, last_cd: None };
        }
        let mut tools: Vec<_> = parts.iter().filter_map(|part| part.tool.as_ref()).collect();
        tools.sort_unstable();
        tools.dedup();
        let inner = |tool: &String| {
            let callee = super::model_call(tool.clone(), None, &Value::Null);
            let (_, call) = rebuilt(&callee, Hints::default(), &of(Some(tool)));
            Call { scripted: Some((callee, tool.clone())), ..call }
        };
        let unknown = (parts.is_empty() || !of(None).is_empty()).then(|| (String::new(), Reason::Argument));
        let script = Script { calls: tools.into_iter().map(inner).collect(), unknown };
        Reading { call: Call { parts: Vec::new(), ..call }, script: Some(script), last_cd: None }
    }
}

fn parts_from(record: &RecordedPart, at_worst: bool) -> Vec<Part> {
    let Some(kind) = LocalKind::named(&record.name) else { return Vec::new() };
    let start = record.start.as_ref().or(record.command.as_ref());
    let file = |path: &String| {
        let reach = if record.more && at_worst { Reach::Below } else { Reach::Itself };
        File { path: Some(path_from(path)), reach, definite: !record.operand }
    };
    let what = match (kind, start, record.path.as_ref().map(file), &record.host) {
        (LocalKind::Shell, Some(start), ..) => What::Command(command_from(start, record.more, at_worst)),
        (LocalKind::Read, _, Some(file), _) => What::Read(file),
        (LocalKind::Write, _, Some(file), _) => What::Write(file),
        (LocalKind::Fetch, _, _, Some(host)) => What::Fetch(Some(format!("https://{host}/"))),
        (LocalKind::Fetch, ..) if !record.more => What::Fetch(None),
        (_, None, ..) if !record.more => return Vec::new(),
        _ => What::Unknown(Unknown { kind: Some(kind), reason: Reason::Argument }),
    };
    let reads = (kind == LocalKind::Shell && record.more).then(|| What::Read(any_file(false)));
    [what].into_iter().chain(reads).map(untold).collect()
}

/// At worst, a value that was left out meets only a rule's own `*`. At best it is whatever the rule wants.
fn command_from(start: &str, more: bool, at_worst: bool) -> Command {
    let word = |text: &str| match text.strip_suffix('*').filter(|_| !text.ends_with("\\*")) {
        Some(_) if at_worst => Word::Glob(text.into()),
        Some(prefix) => Word::Unknown { prefix: prefix.into(), suffix: String::new(), splits: false },
        None => Word::Literal(text.replace('\\', "").replace('\0', " ")),
    };
    let start = start.replace("\\ ", "\0");
    let written: Vec<_> = start.split(' ').collect();
    let (assignments, words) = written.split_at(written.iter().take_while(|text| text.ends_with("=*")).count());
    let rest = Word::Unknown { prefix: String::new(), suffix: String::new(), splits: true };
    let rest = (more && !words.is_empty()).then_some(rest);
    let [assignments, words] = [assignments, words].map(|texts| texts.iter().map(|text| word(text)));
    Command { assignments: assignments.collect(), words: words.chain(rest).collect(), ..Command::default() }
}

fn path_from(text: &str) -> Path {
    let (base, rest) = match text.split_once('/').unwrap_or((text, "")) {
        ("", rest) => (Base::Root, rest),
        ("~", rest) => (Base::Home, rest),
        _ => (Base::Start, text),
    };
    Path { base, rest: rest.into() }
}

fn any_file(definite: bool) -> File {
    File { path: None, reach: Reach::Itself, definite }
}

fn untold(what: What) -> Part {
    Part { text: String::new(), what }
}
