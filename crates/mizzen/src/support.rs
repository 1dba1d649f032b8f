//! How far one of istiod's flags or variables is supported.

use std::fmt;

use mizzen_api::names::parse_bool;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Support {
    Honoured,
    /// Nothing is lost by ignoring it.
    Needless,
    /// Any other value is ignored, with a warning.
    OnlyAs(&'static str),
    /// Any other value has only the effect that the second field names, with a warning.
    FullyAs(&'static str, &'static str),
    /// Any other value stops start-up.
    SafeOnlyAs(&'static str),
}

/// A flag or a variable that is set, and would not have its effect.
pub(crate) struct Gap {
    pub(crate) name: String,
    pub(crate) support: Support,
}

impl Support {
    pub(crate) fn gap(self, name: &str, value: &str) -> Option<Gap> {
        let is_met = match self {
            Self::Honoured => true,
            Self::Needless => false,
            Self::OnlyAs(only) | Self::FullyAs(only, _) | Self::SafeOnlyAs(only) => {
                value == only || parse_bool(only).is_some_and(|it| parse_bool(value) == Some(it))
            }
        };
        (!is_met).then(|| Gap { name: name.to_owned(), support: self })
    }
}

impl Gap {
    pub(crate) fn is_harmless(&self) -> bool {
        self.support == Support::Needless
    }

    pub(crate) fn stops_start(&self) -> bool {
        matches!(self.support, Support::SafeOnlyAs(_))
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match self.support {
            Support::Honoured | Support::Needless => {
                write!(formatter, "{name} is set and is not needed")
            }
            Support::OnlyAs(_) => write!(formatter, "{name} is set and has no effect"),
            Support::FullyAs(_, effect) => write!(formatter, "{name} is set and only {effect}"),
            Support::SafeOnlyAs("") => {
                write!(formatter, "{name} is not supported, and ignoring it is not safe; unset it")
            }
            Support::SafeOnlyAs(only) => {
                write!(formatter, "{name} is supported only as {only}, and ignoring it is not safe")
            }
        }
    }
}
