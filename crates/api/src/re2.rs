//! Whether Envoy can compile a regular expression.
//!
//! Envoy uses RE2, whose syntax differs from that of `regex-syntax` in both directions. A pattern is
//! therefore spelled anew in the part that the two have in common, and then parsed and measured.

mod respell;

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};
use regex_syntax::utf8::Utf8Sequences;

/// `re2.max_program_size.error_level` in the bootstrap that Istio's agent writes.
const LARGEST_PROGRAM: u64 = 32_768;
/// The instructions that every program has.
const PROGRAM_FRAME: u64 = 4;
/// It holds for the product of nested counts too.
const LARGEST_COUNT: u64 = 1000;
const TOO_LARGE: &str = "is too large for Envoy";

/// Says what is wrong, as the end of a sentence about the pattern.
pub fn check(pattern: &str) -> Result<(), String> {
    if pattern.is_empty() {
        Err("is empty".into())
    } else if instructions(&parse(pattern)?).saturating_add(PROGRAM_FRAME) > LARGEST_PROGRAM {
        Err(TOO_LARGE.into())
    } else {
        Ok(())
    }
}

/// The same, whatever the size of its program.
pub fn check_syntax(pattern: &str) -> Result<(), String> {
    parse(pattern).map(drop)
}

/// The same pattern in the syntax of the `regex` crate.
pub fn in_common_syntax(pattern: &str) -> Result<String, String> {
    parse(pattern).map(|tree| tree.to_string())
}

/// A pattern that matches just this text.
pub fn quote(text: &str) -> String {
    let escape = |own: char| r"\.+*?()|[]{}^$".contains(own).then_some('\\');
    text.chars().flat_map(|own| escape(own).into_iter().chain([own])).collect()
}

fn parse(pattern: &str) -> Result<Hir, String> {
    // These bound the memory that parsing takes.
    let tables = pattern.matches(r"\p").count() + pattern.matches(r"\P").count();
    if pattern.len() as u64 > 4 * LARGEST_PROGRAM || tables > 1000 {
        return Err(TOO_LARGE.into());
    }
    let invalid =
        |reason: &dyn std::fmt::Display| format!("is not valid in RE2's syntax: {reason}");
    let common = respell::respell(pattern).map_err(|reason| invalid(&reason))?;
    let tree = regex_syntax::parse(&common).map_err(|error| match &error {
        regex_syntax::Error::Parse(error) => invalid(error.kind()),
        regex_syntax::Error::Translate(error) => invalid(error.kind()),
        _ => invalid(&error),
    })?;
    if largest_count(&tree) > LARGEST_COUNT {
        Err(invalid(&"something is repeated more than 1000 times"))
    } else {
        Ok(tree)
    }
}

fn largest_count(tree: &Hir) -> u64 {
    let inner = tree.kind().subs().iter().map(largest_count).max().unwrap_or(1);
    match tree.kind() {
        HirKind::Repetition(repeat) => {
            inner.saturating_mul(repeat.max.unwrap_or(repeat.min).max(1).into())
        }
        _ => inner,
    }
}

/// An estimate of RE2's count, which is close for ASCII and rough for Unicode's tables.
fn instructions(tree: &Hir) -> u64 {
    let inner = tree.kind().subs().iter().map(instructions).fold(0, u64::saturating_add);
    match tree.kind() {
        HirKind::Empty | HirKind::Concat(_) | HirKind::Alternation(_) => inner,
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Class(Class::Unicode(class)) => class_instructions(class),
        HirKind::Class(Class::Bytes(_)) | HirKind::Look(_) => 1,
        HirKind::Capture(_) => inner.saturating_add(2),
        HirKind::Repetition(repeat) => {
            let copies = repeat.max.unwrap_or(repeat.min).max(1);
            let optional = repeat.max.map_or(0, |most| most - repeat.min);
            inner.saturating_mul(copies.into()).saturating_add(optional.into())
        }
    }
}

fn class_instructions(class: &ClassUnicode) -> u64 {
    let (mut ascii, mut sequences) = (0, 0);
    for range in class.ranges() {
        // One instruction takes a range of letters in both cases.
        let is_folded = range.start().is_ascii_uppercase() && range.end().is_ascii_uppercase();
        ascii += u64::from(range.start().is_ascii() && !is_folded);
        sequences += match (range.start().max('\u{80}'), range.end()) {
            ('\u{80}', char::MAX) => 4,
            (start, end) if start <= end => Utf8Sequences::new(start, end).count() as u64,
            _ => 0,
        };
    }
    (ascii + sequences * 3 / 2).max(1)
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn what_only_re2_takes_is_accepted() {
        for pattern in [
            r"/users/{id}",
            r"a{,3}",
            r"x{01}",
            r"\Q(*\E+",
            r"\C",
            r"\012",
            r"[[]",
            r"[a&&b]",
            r"[+--]",
            r"[\d-x]",
            r"[]a]",
            r"\<a\>",
            r"\p{^Greek}",
            r"\pL",
            r"(?P<a>x)(?P<a>y)",
            r"(?ii)a",
            r"\b{start}",
            r"[[:^alpha:]]",
            r"a*?",
            r"(?s-i:.)",
            r".{1000}",
            r"(a{10}){100}",
        ] {
            assert_eq!(check(pattern), Ok(()), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_has_128_kibibytes_however_small_its_program() {
        let longest = r"\Q\E".repeat((32 << 10) - 1) + "abcd";
        assert_eq!(check(&longest), Ok(()));
        assert_eq!(check(&(longest + "e")).unwrap_err(), "is too large for Envoy");
    }

    #[test]
    fn what_re2_refuses_is_refused() {
        for pattern in [
            "",
            "*",
            "(",
            "a)",
            "[a",
            "[z-a]",
            "a**",
            "a++",
            "a{2}{3}",
            "a{3,2}",
            "a{1001}",
            "(?=a)",
            "(?<!a)b",
            "(?x)a",
            "(?i-)a",
            "(a{100}){11}",
            "[[:word]x:]]",
            r"(a)\1",
            r"\u0041",
            r"a\Z",
            r"\p{Letter}",
            r"\p{greek}",
            r"\p{Grek}",
            r"[a-\d]",
            r"[\b]",
            r"\x1",
            "\\",
            r"\pL{40}",
        ] {
            assert!(check(pattern).is_err(), "{pattern}");
        }
        assert!(check(&".{1000}".repeat(4)).is_ok());
        assert!(check(&".{1000}".repeat(5)).is_err());
        assert!(check(&"(".repeat(100_000)).is_err());
    }
}
