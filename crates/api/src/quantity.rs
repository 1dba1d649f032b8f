//! Spans of time and fractional numbers, in forms that can be hashed and ordered.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// A span of time, written as in Go (`1h30m`, `250ms`) or in proto-JSON (`1.5s`). It may be
/// negative, which Envoy rejects almost everywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Duration {
    nanos: i64,
}

impl Duration {
    /// The same span, unless it is negative.
    pub fn unsigned(self) -> Option<std::time::Duration> {
        let nanos = self.subsecond_nanos().try_into().ok()?;
        Some(std::time::Duration::new(self.seconds().try_into().ok()?, nanos))
    }

    pub const ZERO: Self = Self { nanos: 0 };

    pub const fn from_seconds(seconds: i64) -> Self {
        Self { nanos: seconds.saturating_mul(NANOS_PER_SECOND) }
    }

    pub const fn from_millis(millis: i64) -> Self {
        Self { nanos: millis.saturating_mul(1_000_000) }
    }

    /// The whole seconds.
    pub const fn seconds(self) -> i64 {
        self.nanos / NANOS_PER_SECOND
    }

    /// What is left after the whole seconds, with the same sign.
    pub const fn subsecond_nanos(self) -> i32 {
        (self.nanos % NANOS_PER_SECOND) as i32
    }

    pub const fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub const fn is_positive(self) -> bool {
        self.nanos > 0
    }

    pub const fn is_negative(self) -> bool {
        self.nanos < 0
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (sign, mut rest) = match text.strip_prefix('-') {
            Some(rest) => (-1, rest),
            None => (1, text.strip_prefix('+').unwrap_or(text)),
        };
        if rest == "0" {
            return Some(Self::ZERO);
        }
        let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
        let mut nanos = 0_i64;
        loop {
            let (number, tail) = rest.split_at(rest.find(|character| !is_numeric(character))?);
            let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
            nanos = nanos.checked_add(scale(number, nanos_in(unit)?)?)?;
            if tail.is_empty() {
                return Some(Self { nanos: sign * nanos });
            }
            rest = tail;
        }
    }
}

fn nanos_in(unit: &str) -> Option<i64> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => NANOS_PER_SECOND,
        "m" => 60 * NANOS_PER_SECOND,
        "h" => 3600 * NANOS_PER_SECOND,
        _ => return None,
    })
}

/// Multiplies a decimal number by `unit` without going through a float.
fn scale(number: &str, unit: i64) -> Option<i64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(18)];
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_i128.pow(u32::try_from(fraction.len()).ok()?);
    i64::try_from(digits.checked_mul(unit.into())? / divisor).ok()
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text)
            .ok_or_else(|| D::Error::custom(format!("{text:?} is not a duration such as 1.5s")))
    }
}

/// A finite `double`, most often a percentage. Its range is for the reader to check, and its
/// order is that of the bits.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Percent {
    bits: u64,
}

impl Percent {
    pub const fn new(value: f64) -> Self {
        Self { bits: value.to_bits() }
    }

    pub const fn get(self) -> f64 {
        f64::from_bits(self.bits)
    }
}

impl std::fmt::Debug for Percent {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.get().fmt(formatter)
    }
}

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Proto-JSON allows a number in quotes.
        let value = serde_json::Value::deserialize(deserializer)?;
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        number
            .filter(|number| number.is_finite())
            .map(Self::new)
            .ok_or_else(|| D::Error::custom("expected a number"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_in_both_spellings() {
        for (text, millis) in [
            ("0", 0),
            ("0s", 0),
            ("1.5s", 1500),
            ("1h30m", 5_400_000),
            (".5m", 30_000),
            ("-2ms", -2),
        ] {
            assert_eq!(Duration::parse(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "5", "s", "1d", "1.2.3s", "1s2", ".s", "9999999999h"] {
            assert_eq!(Duration::parse(text), None, "{text}");
        }
    }
}
