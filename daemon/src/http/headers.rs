//! Reading headers as lenient servers do.

use http::header::{self, HeaderMap, HeaderName};

pub fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The members of a comma-separated header, over all its lines.
pub fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// Whether a member starts with `prefix`, in any letter case.
pub fn lists(headers: &HeaderMap, name: HeaderName, prefix: &str) -> bool {
    let starts =
        |item: &[u8]| item.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()));
    items(headers, name).any(starts)
}

pub fn is_event_stream(headers: &HeaderMap, name: HeaderName) -> bool {
    lists(headers, name, "text/event-stream")
}
