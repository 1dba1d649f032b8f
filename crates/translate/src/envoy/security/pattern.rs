//! Regular expressions that hold users' names.

use mizzen_wire::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use mizzen_wire::envoy::r#type::matcher::v3::{RegexMatcher, StringMatcher};

/// Syntax can come only from the program's own text, and all other text is escaped.
pub(super) struct Pattern(String);

impl Pattern {
    pub(super) fn new(syntax: &'static str) -> Self {
        Self(syntax.into())
    }

    pub(super) fn syntax(mut self, syntax: &'static str) -> Self {
        self.0.push_str(syntax);
        self
    }

    pub(super) fn literal(mut self, text: &str) -> Self {
        self.0.push_str(&mizzen_api::re2::quote(text));
        self
    }

    /// Literal parts, with `wildcard` between each and the next.
    pub(super) fn parts<'a>(
        self,
        parts: impl Iterator<Item = &'a str>,
        wildcard: &'static str,
    ) -> Self {
        parts.enumerate().fold(self, |pattern, (position, part)| {
            pattern.syntax(if position == 0 { "" } else { wildcard }).literal(part)
        })
    }

    pub(super) fn matcher(self) -> StringMatcher {
        let regex = RegexMatcher { regex: self.0, ..Default::default() };
        StringMatcher { match_pattern: Some(MatchPattern::SafeRegex(regex)), ignore_case: false }
    }
}
