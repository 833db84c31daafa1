//! A URL's path as the most forgiving router sees it.

use percent_encoding::percent_decode_str;

/// Hands `read` the segments: decoded, in lower case, with no parameters and no empty or dot segments.
pub fn with_segments<T>(path: &str, read: impl FnOnce(&[&str]) -> T) -> T {
    let path = path.split(['?', '#']).next().unwrap_or_default();
    let path = percent_decode_str(path).decode_utf8_lossy().to_ascii_lowercase();
    let mut segments = Vec::new();
    for segment in path.split(['/', '\\']) {
        match segment.split(';').next().unwrap_or_default().trim() {
            "" | "." => {}
            ".." => drop(segments.pop()),
            segment => segments.push(segment),
        }
    }
    read(&segments)
}
