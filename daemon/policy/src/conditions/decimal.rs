//! Numbers that compare by their digits, so that 9007199254740993 is more than 9007199254740992.

use std::cmp::Ordering;

/// `0.digits` times ten to the `exponent`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal {
    sign: Ordering,
    exponent: i64,
    /// With no zero at either end.
    digits: String,
}

impl Decimal {
    /// In JSON's syntax.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse::<serde_json::Number>().ok()?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_start_matches('0');
        let exponent = i64::from(exponent.parse::<i32>().ok()?) + significant.len() as i64 - fraction.len() as i64;
        let digits = significant.trim_end_matches('0').to_owned();
        Some(match (digits.is_empty(), mantissa.starts_with('-')) {
            (true, _) => Self { sign: Ordering::Equal, exponent: 0, digits },
            (_, true) => Self { sign: Ordering::Less, exponent, digits },
            (_, false) => Self { sign: Ordering::Greater, exponent, digits },
        })
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign == Ordering::Less { by_size.reverse() } else { by_size })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
