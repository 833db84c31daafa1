//! `--where`: one comparison on a call's arguments.

use super::{Doubt, Fault, Truth, decimal::Decimal, glob::Glob};
use crate::{HostPattern, HostPort, guard};
use regex::Regex;
use serde_json::{Number, Value};
use std::cmp::Ordering::{self, Equal, Greater, Less};
use toolgate_parts::{Reason, is_unknown};
use toolgate_spelling::same_key;

pub const EXAMPLE: &str = "Write it like 'amount > 100', 'branch == main' or 'url host *.example.com'";
const OPERATORS: &str = "expected one of == != < <= > >= like matches host";

pub struct Comparison {
    field: Vec<String>,
    test: Test,
}

enum Test {
    /// `==` or `!=` with a text, a flag or null.
    Is(Value, bool),
    /// How the argument may stand to the number.
    Number(Decimal, &'static [Ordering]),
    Like(Glob),
    Matches(Regex),
    Host(HostPattern),
}

impl Comparison {
    pub fn new(text: &str) -> Result<Self, Fault> {
        let offset = |rest: &str| text.len() - rest.len();
        let is_sign = |letter: char| "=!<>~".contains(letter);
        let rest = text.trim_start();
        let (field, after) = rest.split_at(rest.find(|c: char| c.is_whitespace() || is_sign(c)).unwrap_or(rest.len()));
        check_field(field).map_err(|fault| fault.after(offset(rest)))?;

        let rest = after.trim_start();
        let ends = |letter: char| if rest.starts_with(is_sign) { !is_sign(letter) } else { letter.is_whitespace() };
        // A value may start with `~` or `!`, and no operator has more than two signs.
        let longest = if rest.starts_with(is_sign) && !rest.starts_with("===") { 2 } else { usize::MAX };
        let (operator, value) = rest.split_at(rest.find(ends).unwrap_or(rest.len()).min(longest));
        let at = offset(value.trim_start());
        let test = Test::new(operator, value.trim()).ok_or_else(|| Fault::new(offset(rest), OPERATORS))?;
        Ok(Self { field: field.split('.').map(Into::into).collect(), test: test.map_err(|fault| fault.after(at))? })
    }

    pub fn is_on_url(&self) -> bool {
        matches!(self.field.as_slice(), [key] if same_key(key, "url"))
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self.test, Test::Host(_))
    }

    /// `rounded` says that some number in the arguments had more digits than their tree keeps.
    pub fn holds(&self, arguments: &Value, refuses: bool, rounded: bool) -> Truth {
        self.holds_below(arguments, &self.field, refuses, rounded)
    }

    pub fn holds_on(&self, value: Option<&str>, refuses: bool) -> Truth {
        self.holds_below(&value.into(), &[], refuses, false)
    }

    fn holds_below(&self, value: &Value, keys: &[String], refuses: bool, rounded: bool) -> Truth {
        let over = |values: &mut dyn Iterator<Item = &Value>, keys| {
            let mut truths = values.map(|value| self.holds_below(value, keys, refuses, rounded)).peekable();
            match truths.peek() {
                None => (refuses && self.test.is_unequal()).into(),
                Some(_) if refuses => Truth::any(truths),
                Some(_) => Truth::all(truths),
            }
        };
        match (value, keys.split_first()) {
            _ if is_unknown(value) => Truth::Unknown(Doubt::Text(Reason::Computed)),
            (Value::Null, None) if matches!(self.test, Test::Is(Value::Null, _)) => self.test.holds(value, rounded),
            (Value::Null, _) => over(&mut std::iter::empty(), keys),
            (Value::Array(items), Some((key, rest))) if let Ok(index) = key.parse::<usize>() => {
                over(&mut items.get(index).into_iter(), rest)
            }
            (Value::Array(items), _) => over(&mut items.iter(), keys),
            // Servers differ on which spelling of a key counts, so several are taken like a list.
            (Value::Object(members), Some((key, rest))) => {
                over(&mut members.iter().filter(|(name, _)| same_key(name, key)).map(|(_, value)| value), rest)
            }
            (_, Some(_)) => Truth::Unknown(Doubt::Value),
            (_, None) => self.test.holds(value, rounded),
        }
    }

    /// Whether no single value meets both.
    pub fn excludes(&self, other: &Self) -> bool {
        let same = self.field.len() == other.field.len();
        if !same || !self.field.iter().zip(&other.field).all(|(one, other)| same_key(one, other)) {
            return false;
        }
        match (&self.test, &other.test) {
            (Test::Is(value, true), test) | (test, Test::Is(value, true)) => test.holds(value, false) == Truth::No,
            (Test::Host(one), Test::Host(other)) => !one.overlaps(other),
            (Test::Number(one, these), Test::Number(other, those)) => {
                // How a number can stand to the two: below both, at the lower, between them, at the higher, above.
                let apart = [(Less, Less), (Equal, Less), (Greater, Less), (Greater, Equal), (Greater, Greater)];
                let stands = match one.cmp(other) {
                    Less => apart.to_vec(),
                    Greater => apart.map(|(lower, higher)| (higher, lower)).to_vec(),
                    Equal => [Less, Equal, Greater].map(|both| (both, both)).to_vec(),
                };
                !stands.iter().any(|(to_one, to_other)| these.contains(to_one) && those.contains(to_other))
            }
            _ => false,
        }
    }
}

pub fn check_field(field: &str) -> Result<(), Fault> {
    let mut at = 0;
    for key in field.split('.') {
        if key.is_empty() {
            return Err(Fault::new(at, "expected an argument's name"));
        }
        if let Some(bad) = key.find(|letter: char| letter.is_whitespace() || "[]*\"'()".contains(letter)) {
            return Err(Fault::new(at + bad, "a field is names joined by dots, and a list's items need no brackets"));
        }
        at += key.len() + 1;
    }
    Ok(())
}

impl Test {
    /// `None` for an unknown operator.
    fn new(operator: &str, value: &str) -> Option<Result<Self, Fault>> {
        let operator = operator.to_ascii_lowercase();
        let stands: &[Ordering] = match operator.as_str() {
            "==" => &[Equal],
            "!=" => &[Less, Greater],
            "<" => &[Less],
            "<=" => &[Less, Equal],
            ">" => &[Greater],
            ">=" => &[Greater, Equal],
            "like" | "matches" | "host" => &[],
            _ => return None,
        };
        let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        let (text, opening) = quoted.map_or((value, 0), |text| (text, 1));
        let joiner = [" and ", " or ", " && ", " || "].into_iter().find_map(|word| value.find(word));
        let test = match (operator.as_str(), Decimal::parse(value), joiner) {
            _ if value.is_empty() => Err(Fault::new(0, "expected a value. The empty text is written \"\"")),
            _ if quoted.is_none() && value.starts_with(['"', '\'']) => Err(Fault::new(0, "this quote is not closed")),
            (_, _, Some(at)) if quoted.is_none() => {
                Err(Fault::new(at + 1, "each comparison is given by itself. If this is one text, put it in quotes"))
            }
            ("like", ..) => Glob::new(text).map(Self::Like).map_err(|problem| Fault::new(0, problem)),
            ("matches", ..) => guard::compile_re2(text).map(Self::Matches).map_err(|fault| fault.after(opening)),
            ("host", ..) => text.parse().map(Self::Host).map_err(|_| {
                Fault::new(0, "expected a host, *.suffix or *, with an optional :port and no scheme or path")
            }),
            (_, Some(number), _) => Ok(Self::Number(number, stands)),
            ("==" | "!=", ..) => {
                let word = ["true", "false", "null"].contains(&value).then(|| value.parse().ok()).flatten();
                Ok(Self::Is(word.unwrap_or(text.into()), operator == "=="))
            }
            _ => Err(Fault::new(0, "expected a number")),
        };
        Some(test)
    }

    fn is_unequal(&self) -> bool {
        matches!(self, Self::Is(_, false) | Self::Number(_, [Less, Greater]))
    }

    fn holds(&self, value: &Value, rounded: bool) -> Truth {
        let holds = match (self, value) {
            (Self::Is(wanted @ Value::Null, equal), _)
            | (Self::Is(wanted @ Value::Bool(_), equal), Value::Bool(_))
            | (Self::Is(wanted @ Value::String(_), equal), Value::String(_)) => Some((wanted == value) == *equal),
            (Self::Number(bound, stands), Value::Number(number)) => {
                compare(number, bound, rounded).map(|stand| stands.contains(&stand))
            }
            (Self::Like(glob), Value::String(text)) => Some(glob.matches(text)),
            (Self::Matches(regex), Value::String(text)) => Some(regex.is_match(text)),
            (Self::Host(pattern), Value::String(text)) => host_of(text).map(|target| pattern.matches(&target)),
            _ => None,
        };
        holds.map_or(Truth::Unknown(Doubt::Value), Truth::from)
    }
}

/// `None` where the digits that were lost in parsing could decide.
fn compare(number: &Number, bound: &Decimal, rounded: bool) -> Option<Ordering> {
    let stand = |text: String| Some(Decimal::parse(&text)?.cmp(bound));
    match number.as_f64().filter(|_| rounded && number.is_f64()) {
        Some(near) => {
            let [below, above] = [near.next_down(), near.next_up()].map(|next| stand(format!("{next:e}")));
            below.filter(|_| below == above)
        }
        None => stand(number.to_string()),
    }
}

/// Clients disagree on where the host of `http://a\@b` ends, so such a URL has none.
pub fn host_of(url: &str) -> Option<HostPort> {
    let authority = url.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let is_plain = !authority.is_empty() && !authority.contains(|letter: char| letter == '\\' || letter.is_control());
    HostPort::of_url(&url::Url::parse(url).ok().filter(|_| is_plain)?).ok()
}
