//! Files may be only a part of a mesh. What is missing from them is a fault only where they have its like.

use std::collections::HashSet;

use crate::{Finding, Name};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Sort {
    Service,
    Workload,
    Gateway,
    Secret,
    Namespace,
}

pub(crate) struct Presence {
    /// As a cluster's objects are.
    pub(crate) is_whole: bool,
    /// Each sort is here with an empty namespace too.
    found: HashSet<(Sort, String)>,
}

impl Presence {
    pub(crate) fn new<'a>(is_whole: bool, objects: impl Iterator<Item = (&'a Name, bool)>) -> Self {
        let mut found = HashSet::new();
        for (name, has_pods) in objects {
            let sort = match name.kind.as_str() {
                "Service" | "ServiceEntry" => Sort::Service,
                "Gateway" => Sort::Gateway,
                "Secret" => Sort::Secret,
                "Namespace" => Sort::Namespace,
                kind if has_pods || kind == "WorkloadEntry" => Sort::Workload,
                _ => continue,
            };
            found.extend([(sort, String::new()), (sort, name.namespace.to_string())]);
        }
        Self { is_whole, found }
    }

    /// For a finding that something of this sort is not in `namespace`, or with none anywhere.
    pub(crate) fn judge(&self, finding: Finding, sort: Sort, namespace: Option<&str>) -> Finding {
        if self.found.contains(&(sort, namespace.unwrap_or_default().to_owned())) {
            return finding;
        }
        let word = match sort {
            Sort::Service => "services",
            Sort::Workload => "workloads",
            Sort::Gateway => "Gateways",
            Sort::Secret => "Secrets",
            Sort::Namespace => "Namespaces",
        };
        let place = namespace.map(|it| format!(" in {it}")).unwrap_or_default();
        self.leave_open(finding, &format!("{word}{place}"))
    }

    /// For a finding that rests on there being no `things` at all.
    pub(crate) fn leave_open(&self, mut finding: Finding, things: &str) -> Finding {
        if !self.is_whole {
            finding.message += &format!(" (the files have no {things})");
        }
        finding.note_if(!self.is_whole)
    }
}
