//! A URL's path without what looks like a key, such as a webhook's secret.

use super::Scanner;
use std::borrow::Cow;

const SHORTEST: usize = 16;
const REDACTED: &str = "[redacted]";

/// Digests and UUIDs name things, and stay, unless the host or the path before them speaks of a hook or a key.
pub fn redact_path<'a>(host: &str, path: &'a str, scanner: &Scanner) -> Cow<'a, str> {
    let found = scanner.find_secrets(path.as_bytes());
    if found.is_empty() && path.split('/').all(|segment| segment.len() < SHORTEST) {
        return path.into();
    }
    let (mut start, mut is_announced) = (0, host.contains("hook"));
    let redact = |segment: &'a str| {
        let range = start..start + segment.len();
        let is_key = found.iter().any(|it| it.range.start < range.end && range.start < it.range.end)
            || (segment.len() >= SHORTEST
                && (segment.split(['.', ':', '=', '@']).any(looks_random)
                    || (is_announced
                        && segment.contains(|letter: char| letter.is_ascii_digit() || letter.is_ascii_uppercase()))
                    || !scanner.find(segment.as_bytes()).is_empty()));
        let word = segment.trim_end_matches('s').to_ascii_lowercase();
        is_announced |= ["hook", "token", "secret", "key", "trigger"].iter().any(|end| word.ends_with(end));
        start = range.end + 1;
        if is_key { REDACTED } else { segment }
    };
    path.split('/').map(redact).collect::<Vec<_>>().join("/").into()
}

/// Random letters change between upper case, lower case and digits far more often than words in camel case do.
fn looks_random(word: &str) -> bool {
    let kinds = word.bytes().filter(u8::is_ascii_alphanumeric).map(|it| (it.is_ascii_uppercase(), it.is_ascii_digit()));
    let kinds: Vec<_> = kinds.collect();
    // A capital that begins a word is one change, and not two.
    let changes =
        kinds.windows(2).filter(|pair| pair[0] != pair[1] && (pair[0], pair[1]) != ((true, false), (false, false)));
    let has_both_cases = kinds.contains(&(true, false)) && kinds.contains(&(false, false));
    kinds.len() >= SHORTEST && has_both_cases && changes.count() * 10 >= kinds.len() * 3
}
