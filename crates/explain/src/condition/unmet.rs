//! Why a condition does not hold, in words.

use serde_json::Value;

use super::{Attribute, Condition, Expected, Form, Part, Pattern, Questions, Side, noted};
use crate::flow::Flow;
use crate::lines::some_of;

/// One attribute of a request, and the values that a rule wants or excludes.
#[derive(PartialEq)]
struct Gap {
    /// Such as "the method is POST".
    actual: String,
    listed: Vec<String>,
    is_excluded: bool,
}

impl Condition {
    /// The fewest things that would have to change for it to hold, and how many tests it passes.
    pub(crate) fn unmet(&self, flow: &Flow) -> (Vec<String>, usize) {
        let sentence = |Gap { actual, listed, is_excluded }: Gap| {
            let listed = some_of(&listed, " or ");
            match (is_excluded, actual.is_empty()) {
                (_, true) => "the rule matches nothing".to_owned(),
                (true, _) => format!("{actual}; the rule excludes {listed}"),
                (false, _) => format!("{actual}; the rule wants {listed}"),
            }
        };
        let mut sentences = Vec::from_iter(self.gaps(flow, true).into_iter().map(sentence));
        sentences.dedup();
        (sentences, self.passed(flow))
    }

    fn passed(&self, flow: &Flow) -> usize {
        match self {
            Self::All(all) => all.iter().map(|it| it.passed(flow)).sum(),
            Self::Any(all) => all.iter().map(|it| it.passed(flow)).max().unwrap_or(0),
            _ => usize::from(self.holds(flow, &Questions::default()) == Some(true)),
        }
    }

    /// What keeps it from being `wanted`.
    fn gaps(&self, flow: &Flow, wanted: bool) -> Vec<Gap> {
        if self.holds(flow, &Questions::default()) == Some(wanted) {
            return Vec::new();
        }
        match (self, wanted) {
            (Self::Not(inner), _) => inner.gaps(flow, !wanted),
            (Self::All(all), true) | (Self::Any(all), false) => {
                all.iter().flat_map(|it| it.gaps(flow, wanted)).collect()
            }
            (Self::Any(all) | Self::All(all), _) if !all.is_empty() => {
                closest(all.iter().map(|it| it.gaps(flow, wanted)).collect())
            }
            _ => {
                let (actual, listed) = self.compared(flow);
                vec![Gap { actual, listed, is_excluded: !wanted }]
            }
        }
    }

    fn compared(&self, flow: &Flow) -> (String, Vec<String>) {
        match self {
            Self::Text(attribute, pattern) => {
                let (actual, listed) = of_text(attribute, pattern, flow);
                (actual, vec![listed])
            }
            Self::Address(side, range) => {
                let name = match side {
                    Side::Source | Side::DirectSource => "source address",
                    Side::Client => "original client's address",
                    Side::Destination => "destination address",
                };
                (is(name, side.read(flow)), vec![range.to_string()])
            }
            Self::Ports(ports) => {
                let last = (ports.len() > 1).then(|| format!(" to {}", ports.end - 1));
                let listed = format!("{}{}", ports.start, last.unwrap_or_default());
                (is("port", Some(flow.destination.port())), vec![listed])
            }
            Self::Note(path, expected) => {
                let value = noted(flow, path).filter(|value| !value.is_null()).map(plain);
                let actual = match &path[..] {
                    [filter, _, claim @ ..] if filter.ends_with("jwt_authn") => {
                        match flow.seen.notes.contains_key(filter) {
                            true => is(&format!("claim {}", claim.join(".")), value),
                            false => format!("no verified token gives {}", claim.join(".")),
                        }
                    }
                    _ => is(&format!("metadata {}", path.join(".")), value),
                };
                (actual, expected.listed())
            }
            _ => Default::default(),
        }
    }
}

/// Of some alternatives, the one with the fewest gaps, and the values that others like it list.
fn closest(mut alternatives: Vec<Vec<Gap>>) -> Vec<Gap> {
    alternatives.sort_by_key(Vec::len);
    let mut others = alternatives.into_iter();
    let mut best = others.next().unwrap_or_default();
    if let [only] = &mut best[..] {
        for gap in others.filter(|gaps| gaps.len() == 1).flatten() {
            if gap.actual == only.actual && !gap.is_excluded && !only.is_excluded {
                only.listed.extend(gap.listed);
            }
        }
        only.listed.dedup();
    }
    best
}

fn is(name: &str, value: Option<impl std::fmt::Display>) -> String {
    value.map_or_else(|| format!("there is no {name}"), |value| format!("the {name} is {value}"))
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn of_text(attribute: &Attribute, pattern: &Pattern, flow: &Flow) -> (String, String) {
    let name = match attribute {
        Attribute::Identity(part) => {
            return of_identity(flow.seen.identity.as_deref(), *part, pattern);
        }
        Attribute::TunnelIdentity => {
            return of_identity(flow.seen.tunnel_identity.as_deref(), Part::Uri, pattern);
        }
        Attribute::Header(name) | Attribute::HeaderValue(name) => match name.strip_prefix(':') {
            Some("authority") => "host".into(),
            Some(pseudo) => pseudo.into(),
            None => format!("header {name}"),
        },
        Attribute::Parameter(name) => format!("query parameter {name}"),
        Attribute::Path => "path".into(),
        Attribute::ServerName => "server name".into(),
    };
    let value = attribute.read(flow).map(|values| values.join(", "));
    (is(&name, value.filter(|value| !value.is_empty())), pattern.to_string())
}

/// In the terms of the field that the rule had.
fn of_identity(identity: Option<&str>, part: Part, pattern: &Pattern) -> (String, String) {
    let account = |uri: &str| Some(uri.split_once("/ns/")?.1.replacen("/sa/", "/", 1));
    let own = |part: Part| part.of(identity).map(str::to_owned);
    let (name, actual, listed) = match (part, pattern.parts()) {
        (Part::Namespace, _) => ("namespace", own(part), pattern.to_string()),
        (_, (Form::Contains, text)) if text.starts_with("/ns/") => {
            ("namespace", own(Part::Namespace), text[4..].trim_end_matches('/').into())
        }
        (_, (Form::Suffix, text)) if text.starts_with("/ns/") && text.contains("/sa/") => {
            ("service account", identity.and_then(account), account(text).unwrap_or_default())
        }
        _ => ("principal", own(Part::Principal), pattern.to_string().replace("spiffe://", "")),
    };
    match identity {
        Some(_) => (is(name, actual), listed),
        None => (format!("without mutual TLS there is no {name}"), listed),
    }
}

impl Expected {
    fn listed(&self) -> Vec<String> {
        let mut listed = match self {
            Self::Text(pattern) => vec![pattern.to_string()],
            Self::Equal(value) => vec![plain(value)],
            Self::Present | Self::Unknown => vec!["any".into()],
            Self::InList(inner) => inner.listed(),
            Self::Any(all) => all.iter().flat_map(Self::listed).collect(),
        };
        listed.sort();
        listed.dedup();
        listed
    }
}
