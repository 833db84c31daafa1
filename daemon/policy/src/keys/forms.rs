//! The spellings in which a key travels, and so may come back.

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What RFC 3986 leaves unreserved stays.
pub const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// As it is, in a URL, and in a JSON string. Two keys' lists correspond entry by entry.
pub fn spelled_out(key: &str) -> [String; 6] {
    let in_url = utf8_percent_encode(key, ESCAPED).to_string();
    let lower = |part: &str| format!("%{}{}", part[..2].to_ascii_lowercase(), &part[2..]);
    let in_lower_case = in_url.split('%').enumerate().map(|(at, part)| if at == 0 { part.into() } else { lower(part) });
    let in_json = key.replace('\\', r"\\").replace('"', "\\\"");
    [key.into(), in_lower_case.collect(), in_url.replace("%2F", "/"), in_url, in_json.replace('/', r"\/"), in_json]
}

/// In base64, at each of the three offsets. Its first and last characters also hold bits of its neighbours, so there
/// is a form for each neighbour that Basic authentication gives it, and one without those characters.
pub fn in_base64(key: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for (before, skipped) in [("", 0), (":", 0), (":", 2), ("x:", 2), ("x:", 3)] {
        for (after, is_end) in [("", true), (":", true), ("", false)] {
            let plain = [before, key, after].concat();
            let encoded = BASE64_STANDARD.encode(&plain);
            let end = if is_end { encoded.len() } else { plain.len() * 4 / 3 };
            forms.push(encoded.get(skipped..end).unwrap_or_default().into());
        }
    }
    forms
}
