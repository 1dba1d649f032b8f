//! The differences that follow from one that is intended, and so share its reason.

use std::collections::HashMap;

use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, EXTENSION_CONFIG, LISTENER, ROUTE};
use serde_json::Value;

use crate::Difference;

pub(super) fn mark_consequences(differences: &mut [Difference]) {
    follow_clusters(differences);
    follow_listeners(differences);
    follow_domains(differences);
    follow_last_host(differences);
}

/// A domain that a virtual host gains or loses on purpose is lost or gained by another of its table.
fn follow_domains(differences: &mut [Difference]) {
    let domains = |it: &Difference| {
        let values = it.ours.iter().chain(&it.theirs).filter(|_| it.type_url == ROUTE);
        let values = values.flat_map(|value| match value["domains"].as_array() {
            Some(of_whole_host) => &of_whole_host[..],
            None if it.field.contains("].domains[") => std::slice::from_ref(value),
            None => &[],
        });
        Vec::from_iter(values.map(|domain| (it.name.clone(), domain.to_string())))
    };
    let mut reasons = HashMap::new();
    for difference in &*differences {
        if let Some(reason) = &difference.intended {
            reasons.extend(domains(difference).into_iter().map(|domain| (domain, reason.clone())));
        }
    }
    for difference in differences.iter_mut().filter(|it| it.intended.is_none()) {
        difference.intended = domains(difference).iter().find_map(|it| reasons.get(it).cloned());
    }
}

/// A router's table that has no virtual host has one that answers 404, where the other side has one on purpose.
fn follow_last_host(differences: &mut [Difference]) {
    let is_same_table = |left: &Difference, right: &Difference| {
        (&left.type_url, &left.name) == (&right.type_url, &right.name)
    };
    for table in differences.chunk_by_mut(is_same_table).filter(|it| it[0].type_url == ROUTE) {
        let reason = table.iter().find_map(|it| it.intended.clone());
        for difference in table.iter_mut().filter(|it| it.intended.is_none()) {
            let host = difference.ours.as_ref().or(difference.theirs.as_ref());
            let name = host.and_then(|host| host["name"].as_str());
            if name.is_some_and(|name| name.starts_with("blackhole:")) {
                difference.intended = reason.clone();
            }
        }
    }
}

/// A listener or a filter chain that only one side has on purpose takes its route table and its
/// extension configs along.
fn follow_listeners(differences: &mut [Difference]) {
    let is_whole = |it: &Difference, type_url: &str| {
        it.type_url == type_url && ["", "filterChains[]"].contains(&&*it.field)
    };
    let listeners = differences.iter().filter(|it| is_whole(it, LISTENER));
    let reasons = Vec::from_iter(listeners.filter_map(|it| {
        let text = it.ours.as_ref().or(it.theirs.as_ref())?.to_string();
        Some((it.ours.is_some(), text, it.intended.clone()?))
    }));
    for (type_url, field) in [(ROUTE, "routeConfigName"), (EXTENSION_CONFIG, "name")] {
        for named in differences.iter_mut().filter(|it| is_whole(it, type_url)) {
            let reference = format!(r#""{field}":{}"#, Value::from(named.name.as_str()));
            let mut of_side =
                reasons.iter().filter(|(is_ours, ..)| *is_ours == named.ours.is_some());
            if let Some((.., reason)) = of_side.find(|(_, text, _)| text.contains(&reference)) {
                named.intended.get_or_insert_with(|| reason.clone());
            }
        }
    }
}

/// Only one side has a cluster's endpoints where only one side's cluster asks for them.
fn follow_clusters(differences: &mut [Difference]) {
    let of_clusters = differences.iter().filter(|difference| difference.type_url == CLUSTER);
    let reasons = HashMap::<_, _>::from_iter(
        of_clusters.filter_map(|it| Some((it.name.clone(), it.intended.clone()?))),
    );
    for difference in differences {
        if difference.type_url == ASSIGNMENT && difference.field.is_empty() {
            difference.intended =
                difference.intended.take().or_else(|| reasons.get(&difference.name).cloned());
        }
    }
}
