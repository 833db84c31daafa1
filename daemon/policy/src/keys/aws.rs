//! An AWS access key, from any of the files that AWS and its tools write.

use crate::Invalid;

#[derive(Clone, Default, PartialEq)]
pub struct AwsKey {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

impl AwsKey {
    /// `ID:SECRET`, two lines, the console's CSV, a credentials or env file, or JSON. No error quotes the text.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let field = |name: &str| {
            let name = name.to_ascii_lowercase().replace(|letter: char| !letter.is_ascii_alphabetic(), "");
            ["accesskeyid", "secretaccesskey", "sessiontoken"].iter().position(|end| name.ends_with(end))
        };
        let mut found: [Vec<&str>; 3] = Default::default();
        for (name, value) in text.split(['\n', ',']).filter_map(|entry| entry.split_once(['=', ':'])) {
            let value = value.trim_matches(|letter: char| letter.is_whitespace() || "\"'}".contains(letter));
            field(name).into_iter().for_each(|at| found[at].push(value));
        }
        let rows = text.lines().filter(|line| !line.starts_with("Access key ID"));
        let bare = rows.flat_map(|line| line.split([':', ',', ' ', '\t'])).filter(|word| !word.is_empty());
        let words: Vec<_> = if found[0].is_empty() { bare.collect() } else { found.concat() };
        let is_labelled_once = found[0].is_empty() || (found[0].len(), found[1].len()) == (1, 1);
        match words[..] {
            [id, secret, ref token @ ..]
                if is_labelled_once
                    && token.len() < 2
                    && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
                    && words
                        .iter()
                        .all(|word| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_graphic())) =>
            {
                Ok(Self { id: id.into(), secret: secret.into(), session_token: token.first().map(|it| (*it).into()) })
            }
            _ => Err(Invalid::new(
                "value",
                "is not one AWS access key. Give ID:SECRET, or a credentials file with one profile",
            )),
        }
    }
}
