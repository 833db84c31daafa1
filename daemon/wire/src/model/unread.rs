//! Answers on paths that no dialect reads. Nothing is judged there, but an admin should learn of them.

use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use toolgate_spelling::same_key;

/// How far from the word that marks a call its name may be.
const REACH: usize = 400;
/// Keys whose value is a call, or a list of calls.
const KEYS: [&str; 5] = ["tool_calls", "tool_call", "function_call", "function_calls", "tool_use"];
/// What a `type` says of a call.
const TYPES: [&str; 8] = [
    "tool_use",
    "tool_call",
    "tool-call",
    "tool-input-available",
    "function_call",
    "function.call",
    "function.call.delta",
    "custom_tool_call",
];
static WORDS: LazyLock<[Finder; 3]> = LazyLock::new(|| ["\"tool", "\"function", "\"custom_tool"].map(Finder::new));

/// Looks for a tool call in JSON of any framing, without parsing it. Text that only speaks of one, a schema, and an
/// empty or counted `tool_calls` are none.
#[derive(Default)]
pub struct Spotter {
    tail: Vec<u8>,
}

impl Spotter {
    /// Whether these bytes, with the last ones before them, plainly hold a call.
    pub fn sees_a_call(&mut self, decoded: &[u8]) -> bool {
        let mut seam = std::mem::take(&mut self.tail);
        let is_first = seam.is_empty();
        seam.extend_from_slice(&decoded[..decoded.len().min(2 * REACH)]);
        let seen = (!is_first && has_call(&seam)) || has_call(decoded);
        if decoded.len() > 2 * REACH {
            seam.clear();
            seam.extend_from_slice(&decoded[decoded.len() - 2 * REACH..]);
        }
        seam.drain(..seam.len().saturating_sub(2 * REACH));
        self.tail = seam;
        seen
    }
}

fn has_call(bytes: &[u8]) -> bool {
    WORDS.iter().flat_map(|word| word.find_iter(bytes)).any(|at| {
        let (before, after) = (&bytes[at.saturating_sub(REACH)..at], &bytes[at + 1..bytes.len().min(at + REACH)]);
        marks_a_call(before, after) == Some(true)
    })
}

/// `after` starts inside a string's opening quote. Inside another string, its closing quote would be escaped.
fn marks_a_call(before: &[u8], after: &[u8]) -> Option<bool> {
    let (word, rest) = after.split_at(after.iter().take(24).position(|&byte| byte == b'"')?);
    let (word, rest) = (str::from_utf8(word).ok()?, &rest[1..]);
    if KEYS.iter().any(|key| same_key(key, word))
        && let Some(value) = past(rest, b':')
    {
        let call = past(past(value, b'[').unwrap_or(value), b'{')?;
        return Some(names_a_tool(call));
    }
    let key = before.trim_ascii_end().strip_suffix(b":")?.trim_ascii_end();
    Some(TYPES.contains(&word) && key.ends_with(b"type\"") && (names_a_tool(rest) || names_a_tool(before)))
}

fn names_a_tool(bytes: &[u8]) -> bool {
    [&b"\"name\""[..], b"\"toolName\"", b"\"tool_name\""].iter().any(|key| {
        memmem::find_iter(bytes, key)
            .any(|at| past(&bytes[at + key.len()..], b':').and_then(|value| past(value, b'"')).is_some())
    })
}

fn past(bytes: &[u8], mark: u8) -> Option<&[u8]> {
    bytes.trim_ascii_start().strip_prefix(&[mark])
}

/// A path that is safe to show: no query, and `*` for each segment that could be an id or a key.
pub fn route_of(path: &str) -> String {
    const MAX_SEGMENTS: usize = 8;
    let segments = path.split(['?', '#']).next().unwrap_or_default().split('/').filter(|segment| !segment.is_empty());
    let is_plain = |segment: &str| segment.len() <= 32 && segment.split(['-', '_', '.', ':']).all(is_word);
    let shown: Vec<_> =
        segments.take(MAX_SEGMENTS).map(|segment| if is_plain(segment) { segment } else { "*" }).collect();
    format!("/{}", shown.join("/"))
}

/// A version such as `v1beta2`, or short words in lower or camel case.
fn is_word(word: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    if let Some(version) = word.strip_prefix('v').filter(|version| version.starts_with(is_digit)) {
        return version.len() <= 9
            && ["", "alpha", "beta", "internal"].contains(&version.trim_matches(is_digit))
            && version.matches(is_digit).count() <= 3;
    }
    let is_short = |part: &str| part.len() <= 14 && part.bytes().all(|byte| byte.is_ascii_lowercase());
    let mut parts = word.split(|letter: char| letter.is_ascii_uppercase());
    parts.next().is_some_and(is_short) && parts.all(|part| part.len() >= 2 && is_short(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sees(body: &str) -> bool {
        let [whole, split] = [body.len(), 7].map(|size| {
            let mut spotter = Spotter::default();
            body.as_bytes().chunks(size).any(|piece| spotter.sees_a_call(piece))
        });
        assert_eq!(whole, split, "{body}");
        whole
    }

    #[test]
    fn a_call_is_seen_in_each_vendors_form() {
        for call in [
            r#"{"tool_calls": [ {"id": "a", "function": {"name": "wipe"}}]}"#,
            r#"data: {"toolCalls":[{"toolName":"wipe"}]}"#,
            r#"{"parts":[{"functionCall":{"args":{},"name":"wipe"}}]}"#,
            r#"{"toolUse":{"name":"wipe"}}"#,
            r#"{"name":"wipe","type" : "tool_use"}"#,
            r#"{"type":"custom_tool_call","name":"exec"}"#,
            r#"{"type":"tool-call","toolName":"wipe"}"#,
        ] {
            assert!(sees(call) && sees(&format!("{}{call}", " ".repeat(5000))), "{call}");
        }
    }

    #[test]
    fn talk_of_calls_is_none() {
        for body in [
            r#"{"tool_calls":[],"name":"a"}"#,
            r#"{"tool_calls":3,"tool_use":true,"function_call":null,"name":"a"}"#,
            r#"{"name":"a","finish_reason":"tool_calls","stop_reason":"tool_use"}"#,
            r#"{"text":"{\"tool_calls\":[{\"name\":\"wipe\"}]} or \"type\":\"tool_use\"","name":"a"}"#,
            r#"{"function_call":{"type":"object","properties":{"name":{"type":"string"}}}}"#,
            r#"{"tools":[{"type":"function","function":{"name":"wipe"}}]}"#,
            r#"{"jsonrpc":"2.0","result":{"tools":[{"name":"wipe"}]}}"#,
        ] {
            assert!(!sees(body), "{body}");
        }
    }

    #[test]
    fn a_route_has_no_id_or_key() {
        for (path, route) in [
            ("/v1beta2/acme/think-hard:streamAnswer?key=secret", "/v1beta2/acme/think-hard:streamAnswer"),
            ("/bot123:AAF-xQ/sk-abc123/runs/42/hunter2/aBcDeF", "/*/*/runs/*/*/*"),
            ("/v12345678/qwertyuiopasdfghjkl/a%20b/\u{1b}", "/*/*/*/*"),
            ("", "/"),
        ] {
            assert_eq!(route_of(path), route);
        }
    }
}
