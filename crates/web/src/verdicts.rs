//! How a verdict looks. Each has a sign as well as a colour.

use mizzen_explain::Verdict;

use crate::layout::Tone;

pub(crate) const ALL: [Verdict; 5] =
    [Verdict::Allow, Verdict::Depends, Verdict::Unknown, Verdict::Deny, Verdict::Fail];

pub(crate) fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Allow => Tone::Good,
        Verdict::Depends => Tone::Warning,
        Verdict::Unknown => Tone::Doubt,
        Verdict::Deny => Tone::Bad,
        Verdict::Fail => Tone::Neutral,
    }
}

pub(crate) fn sign(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Allow => "✓",
        Verdict::Depends => "~",
        Verdict::Unknown => "?",
        Verdict::Deny => "✕",
        Verdict::Fail => "–",
    }
}
