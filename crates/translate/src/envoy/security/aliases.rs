//! Trust domain aliases: a policy that names one of the mesh's domains means all of them.

use mizzen_collections::{Text, text};
use mizzen_mesh::policies::{Caller, Clause};

/// In a principal this stands for the mesh's own domain, whatever that is.
const OWN_DOMAIN: &str = "cluster.local";

/// Past this many values, more rounds would only repeat what is there.
const MOST_REPEATED: usize = 4096;

/// `domains` are the mesh's trust domain and its aliases. A round after the first changes no
/// verdict, but istiod makes one over a condition for each source of its rule.
pub(super) fn expand(clause: &mut Clause<Caller>, domains: &[Text], rounds: usize) {
    for values in [&mut clause.values, &mut clause.not_values] {
        match clause.attribute {
            Caller::Principal => {
                for _ in 0..rounds {
                    *values = values.iter().flat_map(|value| principals(value, domains)).collect();
                    if values.len() > MOST_REPEATED {
                        break;
                    }
                }
            }
            Caller::TrustDomain => {
                *values = distinct(values.iter().flat_map(|value| {
                    if domains.contains(value) { domains.to_vec() } else { vec![value.clone()] }
                }));
            }
            _ => {}
        }
    }
}

/// All that `written` stands for.
pub(crate) fn principals(written: &Text, domains: &[Text]) -> Vec<Text> {
    let is_the_mesh = |named: &str| {
        let overlaps = |domain: &Text| covers(named, domain) || covers(domain, named);
        named != "*" && !domains.is_empty() && (named == OWN_DOMAIN || domains.iter().any(overlaps))
    };
    match written.split_once('/') {
        Some((named, path)) if path.split('/').count() == 4 && is_the_mesh(named) => {
            distinct(domains.iter().map(|domain| {
                if ends_like(named, domain) { written.clone() } else { text!("{domain}/{path}") }
            }))
        }
        _ => vec![written.clone()],
    }
}

fn covers(pattern: &str, domain: &str) -> bool {
    pattern == domain
        || ends_like(pattern, domain)
        || pattern.strip_suffix('*').is_some_and(|start| domain.starts_with(start))
}

fn ends_like(pattern: &str, domain: &str) -> bool {
    pattern.strip_prefix('*').is_some_and(|end| domain.ends_with(end))
}

fn distinct(values: impl Iterator<Item = Text>) -> Vec<Text> {
    let mut seen = foldhash::HashSet::default();
    values.filter(|value| seen.insert(value.clone())).collect()
}
