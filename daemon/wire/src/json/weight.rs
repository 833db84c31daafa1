//! What a JSON text costs once it is parsed. `[0,0,0]` grows forty times, so its length says too little.

use super::valid::string_end;

/// The most values in the arguments of one request or one model call.
pub const MAX_VALUES: usize = 1_000_000;
const BYTES_PER_VALUE: usize = 128;
/// Below this, the growth is too small to be worth a count.
const SMALL: usize = 16 << 10;

pub fn has_too_many_values(text: &[u8]) -> bool {
    text.len() > MAX_VALUES && values(text) > MAX_VALUES
}

/// About how much memory judging this text takes, beside the text: its tree, and a copy as compact JSON.
pub fn cost_of_judging(text: &[u8]) -> usize {
    if text.len() <= SMALL { 0 } else { 2 * text.len() + BYTES_PER_VALUE * values(text).min(MAX_VALUES) }
}

/// Counts the commas and opening brackets outside strings.
fn values(text: &[u8]) -> usize {
    let (mut count, mut at) = (1, 0);
    while let Some(byte) = text.get(at) {
        at += 1;
        match byte {
            b',' | b'[' | b'{' => count += 1,
            b'"' => at = string_end(text, at),
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_structure_counts() {
        assert_eq!(values(br#"{"a,\",[":[1,2],"b\\":{}}"#), 6);
        assert!(has_too_many_values(format!("[{}0]", "0,".repeat(MAX_VALUES)).as_bytes()));
        assert!(!has_too_many_values(format!("\"{}\"", "0,".repeat(MAX_VALUES)).as_bytes()));
    }
}
