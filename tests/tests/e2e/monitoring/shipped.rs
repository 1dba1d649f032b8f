//! The alerts and the dashboard that the chart installs.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use mizzen_testbed::locate;
use serde_json::{Value, json};

use crate::chart::{find, items, render};

const OPERATORS: [&str; 7] = ["and", "count", "max", "min", "or", "sum", "unless"];

/// Every metric that a rule or a panel asks for.
pub(super) fn metrics() -> Result<BTreeSet<String>> {
    let on = json!({"enabled": true});
    let objects =
        render(&json!({"monitoring": {"podMonitor": on, "alerts": on, "dashboard": on}}))?;
    let scraped =
        &find(&objects, "PodMonitor", "istiod")?["spec"]["podMetricsEndpoints"][0]["port"];
    let pod = &find(&objects, "Deployment", "istiod")?["spec"]["template"]["spec"];
    let mut ports = items(&pod["containers"][0]["ports"]);
    ensure!(ports.any(|port| port["name"] == *scraped && port["containerPort"] == 15014));

    let rules = &find(&objects, "PrometheusRule", "istiod")?["spec"]["groups"][0]["rules"];
    let manual = fs::read_to_string(locate::in_workspace("docs/alerts.md"))?;
    for alert in items(rules).filter_map(|rule| rule["alert"].as_str()) {
        ensure!(manual.contains(&format!("`{alert}`")), "the manual does not name {alert}");
    }
    let dashboard =
        find(&objects, "ConfigMap", "istiod-dashboard")?["data"]["mizzen.json"].as_str();
    let dashboard: Value = serde_json::from_str(dashboard.context("no dashboard")?)?;
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));

    let mut names = BTreeSet::new();
    for query in items(rules).chain(targets) {
        let named = names_in(query["expr"].as_str().unwrap_or_default());
        ensure!(!named.is_empty(), "{query} names no metric");
        names.extend(named);
    }
    Ok(names)
}

/// The words of a query that are not functions, operators or labels.
fn names_in(query: &str) -> Vec<String> {
    let mut rest = query.to_owned();
    for (opening, closing) in [("{", '}'), ("[", ']'), (" by (", ')'), (" without (", ')')] {
        while let Some((before, inside)) = rest.split_once(opening) {
            rest = format!("{before} {}", inside.split_once(closing).unwrap_or_default().1);
        }
    }
    let is_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let words = rest.split_inclusive(|it| !is_word(it)).filter(|word| !word.ends_with('('));
    let words = words.map(|word| word.trim_end_matches(|it| !is_word(it)));
    let names =
        words.filter(|word| word.starts_with(char::is_alphabetic) && !OPERATORS.contains(word));
    names.map(str::to_owned).collect()
}
