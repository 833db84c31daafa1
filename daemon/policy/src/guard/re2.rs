//! Rewrites an RE2 pattern so that the `regex` crate reads it as Go does.
//!
//! The two differ where it matters: here `\b`, `\d`, `\s` and `\w` know Unicode, `&&` and `[` mean something inside a
//! class, and a stray `{` is an error. So every literal is written out as an escape.

const MAX_REPEAT: u32 = 1000;
const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";

#[derive(Debug, thiserror::Error)]
#[error("at character {position}: {problem}")]
pub struct Fault {
    /// From 1.
    pub position: usize,
    pub problem: &'static str,
}

type Result<T> = std::result::Result<T, &'static str>;

pub fn translate(pattern: &str) -> std::result::Result<String, Fault> {
    let mut scanner = Scanner { rest: pattern, out: String::new(), last: Last::Nothing, open: Vec::new() };
    let fault =
        |unread: usize, problem| Fault { position: pattern[..pattern.len() - unread].chars().count() + 1, problem };
    while !scanner.rest.is_empty() {
        let unread = scanner.rest.len();
        scanner.token().map_err(|problem| fault(unread, problem))?;
    }
    match scanner.open.pop() {
        Some(unread) => Err(fault(unread, r"this ( is never closed. Write \( for a literal one")),
        None => Ok(scanner.out),
    }
}

struct Scanner<'a> {
    rest: &'a str,
    out: String,
    last: Last,
    /// For each open group, how many bytes were unread at its start.
    open: Vec<usize>,
}

/// What a repetition would apply to.
enum Last {
    Nothing,
    Atom,
    Repetition,
}

impl<'a> Scanner<'a> {
    fn token(&mut self) -> Result<()> {
        if let Some(repetition) = self.repetition()? {
            return self.repeat(repetition);
        }
        let unread = self.rest.len();
        match self.next() {
            Some('(') => return self.group(unread),
            Some('|') => {
                self.out.push('|');
                self.last = Last::Nothing;
                return Ok(());
            }
            Some(')') => {
                self.open.pop().ok_or(r"this ) closes no group. Write \) for a literal one")?;
                self.out.push(')');
            }
            Some('[') => self.class()?,
            Some('\\') if self.eat("Q") => {
                let (text, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                self.rest = rest;
                if text.is_empty() {
                    return Ok(());
                }
                text.chars().for_each(|letter| self.literal(letter));
            }
            Some('\\') => self.escape()?,
            Some(special @ ('^' | '$' | '.')) => self.out.push(special),
            Some(letter) => self.literal(letter),
            None => {}
        }
        self.last = Last::Atom;
        Ok(())
    }

    /// Takes `*`, `+`, `?` or a count. Braces that hold no count are literal text.
    fn repetition(&mut self) -> Result<Option<&'a str>> {
        if self.rest.starts_with(['*', '+', '?']) {
            return Ok(Some(self.take(1)));
        }
        let Some((inside, _)) = self.rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) else {
            return Ok(None);
        };
        let (min, max) = inside.split_once(',').unwrap_or((inside, ""));
        let (Some(min), Some(max)) = (count(min), count(if max.is_empty() { min } else { max })) else {
            return Ok(None);
        };
        if min > max || max > MAX_REPEAT {
            return Err("a repeat count is at most 1000, and the smaller count comes first");
        }
        Ok(Some(self.take(inside.len() + 2)))
    }

    fn repeat(&mut self, repetition: &str) -> Result<()> {
        match std::mem::replace(&mut self.last, Last::Repetition) {
            Last::Nothing => return Err(r"there is nothing to repeat. Write \* for a star, or .* for any text"),
            Last::Repetition => return Err("RE2 cannot repeat a repetition. Remove one, or put the first in a group"),
            Last::Atom => self.out.push_str(repetition),
        }
        if self.eat("?") {
            self.out.push('?');
        }
        Ok(())
    }

    fn group(&mut self, unread: usize) -> Result<()> {
        self.last = Last::Nothing;
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.rest.starts_with(start)) {
            return Err("RE2 has no lookarounds. Match the surrounding text too, and mark the part to report with \
                        (?P<match>...)");
        }
        if self.rest.starts_with("?P=") {
            return Err(NO_BACKREFERENCES);
        }
        let mut opening = "(?:".to_owned();
        if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let name = self.until(">").filter(is_name).ok_or("a group's name is letters, digits and _, then >")?;
            // RE2 lets names repeat. No other group needs to capture.
            if name == "match" {
                opening = "(".into();
            }
        } else if self.eat("?") {
            let flags = self.flags()?;
            if self.eat(")") {
                self.out += &if flags.is_empty() { flags } else { format!("(?{flags})") };
                return Ok(());
            }
            self.eat(":").then_some(()).ok_or(UNKNOWN_FLAG)?;
            opening = format!("(?{flags}:");
        }
        self.out += &opening;
        self.open.push(unread);
        Ok(())
    }

    /// Each flag once, as `regex` wants it.
    fn flags(&mut self) -> Result<String> {
        let written = self.take(self.rest.find(|flag| !"imsU-".contains(flag)).unwrap_or(self.rest.len()));
        let (on, off) = written.split_once('-').unwrap_or((written, ""));
        if off.contains('-') || written.ends_with('-') {
            return Err(UNKNOWN_FLAG);
        }
        let set: String = "imsU".chars().filter(|&flag| on.contains(flag) && !off.contains(flag)).collect();
        let cleared: String = "imsU".chars().filter(|&flag| off.contains(flag)).collect();
        Ok(if cleared.is_empty() { set } else { format!("{set}-{cleared}") })
    }

    fn class(&mut self) -> Result<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out += opening;
        // A `]` that comes first is a member.
        self.class_item()?;
        while !self.eat("]") {
            self.class_item()?;
        }
        self.out.push(']');
        Ok(())
    }

    fn class_item(&mut self) -> Result<()> {
        if let Some((name, _)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
            if !POSIX_CLASSES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name)) {
                return Err("this class has an unknown [:name:]. Known ones include alpha, digit and space");
            }
            let class = self.take(name.len() + 4);
            self.out += class;
            return Ok(());
        }
        if self.rest.strip_prefix('\\').is_some_and(|rest| rest.starts_with(CLASS_ESCAPES)) {
            self.next();
            return self.class_escape();
        }
        let low = self.class_member()?;
        self.literal(low);
        if !self.rest.starts_with("-]") && self.eat("-") {
            let high = Some(self.class_member()?).filter(|high| *high >= low);
            self.out.push('-');
            self.literal(high.ok_or(r"a range in this class runs backwards. Write \- for a literal dash")?);
        }
        Ok(())
    }

    fn class_member(&mut self) -> Result<char> {
        match self.next().ok_or(r"this [ is never closed. Write \[ for a literal one")? {
            '\\' => self.escaped_char(),
            member => Ok(member),
        }
    }

    fn escape(&mut self) -> Result<()> {
        let assertions = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        if let Some((_, assertion)) = assertions.into_iter().find(|(letter, _)| self.eat(letter)) {
            self.out += assertion;
        } else if self.rest.starts_with(CLASS_ESCAPES) {
            self.class_escape()?;
        } else {
            let letter = self.escaped_char()?;
            self.literal(letter);
        }
        Ok(())
    }

    /// Writes a bracketed class, which may also stand inside another.
    fn class_escape(&mut self) -> Result<()> {
        let letter = self.next().unwrap_or_default();
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".into(),
            's' => r"\t\n\f\r\x20".into(),
            'w' => "0-9A-Za-z_".into(),
            _ => {
                let name =
                    if self.eat("{") { self.until("}") } else { Some(self.take(self.rest.ceil_char_boundary(1))) };
                let name = name.ok_or(UNKNOWN_PROPERTY)?;
                negated ^= name.starts_with('^');
                let name = name.strip_prefix('^').unwrap_or(name);
                let class = format!(r"\p{{{name}}}");
                let is_plain = name.chars().all(|letter| letter.is_ascii_alphabetic() || "_- ".contains(letter));
                (is_plain && regex_syntax::parse(&class).is_ok()).then_some(class).ok_or(UNKNOWN_PROPERTY)?
            }
        };
        self.out.extend([if negated { "[^" } else { "[" }, &members, "]"]);
        Ok(())
    }

    /// What follows a backslash, if it stands for one character.
    fn escaped_char(&mut self) -> Result<char> {
        let octal = self.rest.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
        if octal > 1 || self.rest.starts_with('0') {
            return code_point(self.take(octal), 8);
        }
        match self.next().ok_or(r"the pattern ends in a backslash. Write \\ for a literal one")? {
            '1'..='9' | 'k' => Err(NO_BACKREFERENCES),
            'x' if self.eat("{") => code_point(self.until("}").unwrap_or_default(), 16),
            'x' if self.rest.is_char_boundary(2) => code_point(self.take(2), 16),
            'a' => Ok('\x07'),
            'f' => Ok('\x0c'),
            'n' => Ok('\n'),
            'r' => Ok('\r'),
            't' => Ok('\t'),
            'v' => Ok('\x0b'),
            sign if sign.is_ascii() && !sign.is_ascii_alphanumeric() => Ok(sign),
            _ => Err(r"RE2 has no such escape. Write \\ for a backslash, or \x{20AC} for a code point"),
        }
    }

    fn literal(&mut self, letter: char) {
        match letter.is_ascii_alphanumeric() {
            true => self.out.push(letter),
            false => self.out += &format!(r"\x{{{:X}}}", u32::from(letter)),
        }
    }

    fn next(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.take(letter.len_utf8());
        Some(letter)
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }
}

const CLASS_ESCAPES: [char; 8] = ['d', 'D', 's', 'S', 'w', 'W', 'p', 'P'];
const NO_BACKREFERENCES: &str = "RE2 has no backreferences. Write out the text that may repeat";
const UNKNOWN_FLAG: &str = "after (? RE2 takes the flags i, m, s and U, a colon, or P<name>";
const UNKNOWN_PROPERTY: &str = r"this is no Unicode category or script. Write it like \pL or \p{Greek}";

/// To RE2, digits with a leading zero are no count.
fn count(digits: &str) -> Option<u32> {
    let is_count = !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit());
    (is_count && (digits == "0" || !digits.starts_with('0'))).then(|| digits.parse().unwrap_or(u32::MAX))
}

fn code_point(digits: &str, radix: u32) -> Result<char> {
    let number = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    number.and_then(char::from_u32).ok_or(r"this is no character. Write it like \x41 or \x{20AC}")
}
