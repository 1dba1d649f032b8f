//! A value of an AuthorizationPolicy, which may have a `*` at one end.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wildcard<'a> {
    /// Any value that is not empty.
    Present,
    Suffix(&'a str),
    Prefix(&'a str),
    Exact(&'a str),
}

impl<'a> Wildcard<'a> {
    /// With a `*` at both ends, the last is an ordinary character.
    pub fn parse(written: &'a str) -> Self {
        match (written.strip_prefix('*'), written.strip_suffix('*')) {
            (Some(""), _) => Self::Present,
            (Some(end), _) => Self::Suffix(end),
            (None, Some(start)) => Self::Prefix(start),
            (None, None) => Self::Exact(written),
        }
    }
}
