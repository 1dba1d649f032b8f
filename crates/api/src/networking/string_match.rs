//! A test of one string of a request.

use mizzen_collections::Text;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Option<Written>")]
pub enum StringMatch {
    /// Written as `{}`.
    Any,
    Exact(Text),
    Prefix(Text),
    /// In RE2's syntax, for the whole string.
    Regex(Text),
}

impl StringMatch {
    /// Whether a header or query parameter passes by being there. A lone `*` is no regular
    /// expression, and Istio gives it this meaning.
    pub fn asks_only_presence(&self) -> bool {
        match self {
            Self::Any => true,
            Self::Regex(pattern) => *pattern == "*",
            Self::Exact(_) | Self::Prefix(_) => false,
        }
    }
}

#[derive(Default, Deserialize)]
struct Written {
    exact: Option<Text>,
    prefix: Option<Text>,
    regex: Option<Text>,
}

impl TryFrom<Option<Written>> for StringMatch {
    type Error = &'static str;

    fn try_from(written: Option<Written>) -> Result<Self, Self::Error> {
        let Written { exact, prefix, regex } = written.unwrap_or_default();
        match (exact, prefix, regex) {
            (None, None, None) => Ok(Self::Any),
            (Some(text), None, None) => Ok(Self::Exact(text)),
            (None, Some(text), None) => Ok(Self::Prefix(text)),
            (None, None, Some(pattern)) => Ok(Self::Regex(pattern)),
            _ => Err("only one of exact, prefix and regex may be set"),
        }
    }
}
