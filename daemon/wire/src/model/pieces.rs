//! A call's arguments, which come as pieces of text.

use super::Result;
use super::call::Node;
use crate::json::tree;

/// One piece, still as the inside of its JSON string: it may begin or end in half a surrogate pair.
#[derive(Default)]
pub struct Piece(String);

impl Piece {
    /// A value that is no string stands for its own JSON.
    pub fn at(node: &mut Node, path: &[&str]) -> Result<Self> {
        let Some(json) = node.at(path)?.map(|value| value.json()) else { return Ok(Self::default()) };
        let literal = if json.starts_with('"') { json } else { serde_json::Value::from(json).to_string().into() };
        Ok(Self(literal[1..literal.len() - 1].to_owned()))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it would change nothing between two JSON values.
    pub fn is_blank(&self) -> bool {
        self.after_space().is_empty()
    }

    pub fn opens_an_object(&self) -> bool {
        self.after_space().starts_with('{')
    }

    fn after_space(&self) -> &str {
        let mut rest = self.0.as_str();
        while let Some(after) = [" ", r"\n", r"\r", r"\t"].iter().find_map(|space| rest.strip_prefix(space)) {
            rest = after;
        }
        rest
    }
}

/// The pieces so far.
#[derive(Default)]
pub struct Joined {
    text: String,
    /// The escape of a surrogate pair's first half, which waits for the second.
    half: String,
    nesting: Nesting,
    closed: bool,
}

impl Joined {
    pub fn push(&mut self, piece: &Piece) -> Result<()> {
        let from = self.text.len();
        if self.half.is_empty() && !piece.0.contains('\\') {
            self.text += &piece.0;
        } else {
            let mut literal = format!("\"{}{}", self.half, piece.0);
            self.half = literal.split_off(literal.len() - unpaired_ending(&literal));
            literal.push('"');
            self.text += &serde_json::from_str::<String>(&literal).map_err(tree::Error::from)?;
        }
        self.closed = self.closed || self.text.as_bytes()[from..].iter().any(|&byte| self.nesting.closes(byte));
        Ok(())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }

    /// Whether an object has opened and closed, so that no further piece can be a part of it.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn is_json(&self) -> bool {
        tree::Node::parse(self.text.as_bytes()).is_ok()
    }
}

/// The length of the escape that `literal` ends in, if that is the first half of a surrogate pair.
fn unpaired_ending(literal: &str) -> usize {
    match literal.as_bytes() {
        [before @ .., b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _]
            if before.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0 =>
        {
            6
        }
        _ => 0,
    }
}

/// Follows braces outside strings.
#[derive(Default)]
pub struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Nesting {
    /// Whether this byte ends an outermost object.
    pub fn closes(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' if self.in_string => self.escaped = true,
            b'"' => self.in_string = !self.in_string,
            b'{' if !self.in_string => self.depth += 1,
            b'}' if !self.in_string && self.depth > 0 => {
                self.depth -= 1;
                return self.depth == 0;
            }
            _ => {}
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_join_wherever_they_were_cut() {
        let mut joined = Joined::default();
        for piece in [r#"{\"a\":\"${b}"#, r"\ud83d", "", r"\ude00\\ud83d", r#"\"}"#] {
            assert!(!joined.is_closed());
            joined.push(&Piece(piece.into())).unwrap();
        }
        assert_eq!((joined.text(), joined.is_closed()), (r#"{"a":"${b}😀\ud83d"}"#, true));
        assert!(Joined::default().push(&Piece(r"\ude00".into())).is_err());
    }
}
