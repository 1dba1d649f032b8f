//! Where a difference is, and what else is there.

use mizzen_wire::type_url::{NAME_TABLE, ROUTE};
use serde_json::Value;

use crate::{Difference, Dump};

/// The resource that a difference is in, and the virtual host or name within it.
pub(super) fn place(difference: &Difference) -> (&str, &str, Option<&str>) {
    let part = match difference.type_url.as_str() {
        ROUTE if difference.field == "virtualHosts[]" => {
            let host = difference.ours.as_ref().or(difference.theirs.as_ref());
            host.and_then(|host| host["name"].as_str())
        }
        ROUTE => {
            let rest = difference.field.strip_prefix("virtualHosts[");
            rest.and_then(|rest| Some(rest.split_once("].")?.0))
        }
        NAME_TABLE => {
            let rest = difference.field.strip_prefix("table.");
            rest.map(|rest| rest.strip_suffix(".ips[]").unwrap_or(rest))
        }
        _ => None,
    };
    (&difference.type_url, &difference.name, part)
}

/// What either side has at a difference's place.
pub(super) struct Surroundings {
    pub(super) text: String,
    pub(super) is_inbound: bool,
}

impl Surroundings {
    pub(super) fn of(difference: &Difference, dumps: [&Dump; 2]) -> Self {
        let (type_url, name, part) = place(difference);
        let resources = || dumps.iter().filter_map(|dump| dump.0.get(type_url)?.get(name));
        let text = match (type_url, part) {
            // A headless service's pods have names of their own below the service's.
            (NAME_TABLE, Some(host)) => {
                format!("{host} {}", host.split_once('.').unwrap_or_default().1)
            }
            (ROUTE, Some(part)) => {
                let hosts = resources().filter_map(|table| table["virtualHosts"].as_array());
                hosts.flatten().filter(|host| host["name"] == part).map(Value::to_string).collect()
            }
            _ => resources().map(Value::to_string).collect(),
        };
        let is_inbound = name.starts_with("inbound|")
            || name.starts_with("xds.istio.io/grpc/lds/inbound/")
            || resources().any(|resource| resource["trafficDirection"] == "INBOUND");
        Self { text, is_inbound }
    }

    /// Not as part of a longer name. A mark that ends with a dot stands for any domain after it.
    pub(super) fn mentions(&self, mark: &str) -> bool {
        let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || ".-".contains(letter);
        self.text.match_indices(mark).any(|(start, _)| {
            // The names of the clusters that routers relay to have `_.` between their parts.
            let before = &self.text[..start];
            (!before.ends_with(is_in_name) || before.ends_with("_."))
                && (mark.ends_with('.') || !self.text[start + mark.len()..].starts_with(is_in_name))
        })
    }
}
