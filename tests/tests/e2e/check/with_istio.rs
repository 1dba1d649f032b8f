//! `mizzen check` beside `istioctl analyze`, on the test data of Istio's analyzers.
//!
//! On files istioctl runs only the analyzers that read no pods, namespaces or Secrets. What the
//! others find is taken from the table of Istio's own tests.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mizzen_testbed::{Bed, Program, locate};
use serde_json::{Value, json};

use super::{check, findings, text};

const ANALYSIS: &str = "pkg/config/analysis";
/// Mizzen serves one cluster, and istioctl does not run the last.
const NOT_APPLICABLE: [&str; 3] =
    ["multicluster.MeshNetworksAnalyzer", "multicluster.ServiceAnalyzer", "maturity.AlphaAnalyzer"];
/// Istio's analyzers take this for granted where they have no cluster.
const STOCK_GATEWAY: &str = "
apiVersion: v1
kind: Pod
metadata: {name: stock-gateway, namespace: istio-system, labels: {istio: ingressgateway}}
spec: {containers: [{name: istio-proxy, args: [proxy, router]}]}
---
apiVersion: v1
kind: Service
metadata: {name: stock-gateway, namespace: istio-system}
spec: {selector: {istio: ingressgateway}, ports: [{name: http, port: 80}, {name: https, port: 443}]}
";

#[derive(Default)]
struct Case {
    analyzer: String,
    files: Vec<PathBuf>,
    mesh_config: Option<PathBuf>,
    /// Each as a code and an object.
    found: BTreeSet<(String, String)>,
}

fn between<'a>(text: &'a str, start: &str, end: char) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0.trim_matches([' ', '"', '&']))
}

fn cases_of_istios_tests(analysis: &Path) -> Result<Vec<Case>> {
    let folder = analysis.join("analyzers");
    let messages =
        mizzen_api::yaml::parse(&fs::read_to_string(analysis.join("msg/messages.yaml"))?);
    let messages =
        messages.ok().and_then(|it| it["messages"].as_array().cloned()).context("no messages")?;
    let expectation = |written: &str| {
        let (name, _) = written.split_once(',')?;
        let message = messages.iter().find(|it| it["name"] == name)?;
        Some((text(&message["code"]).to_owned(), between(written, "\"", '"')?.to_owned()))
    };
    let case = |row: &str| {
        let files = between(row, "{", '}')?.split('"').filter(|it| it.starts_with("testdata/"));
        Some(Case {
            analyzer: between(row, "analyzer:", ',')?.split(['{', '(']).next()?.to_owned(),
            files: files.map(|path| folder.join(path)).collect(),
            mesh_config: between(row, "meshConfigFile:", ',').map(|path| folder.join(path)),
            found: row.split("{msg.").skip(1).map(expectation).collect::<Option<_>>()?,
        })
    };
    let table = fs::read_to_string(folder.join("analyzers_test.go"))?;
    table
        .split("inputFiles:")
        .skip(1)
        .map(|row| case(row).with_context(|| row.to_owned()))
        .collect()
}

fn case_of_istioctl(file: PathBuf) -> Result<Case> {
    let analyze =
        Program::new(locate::istioctl()?).args("analyze --use-kube=false -A -o json".split(' '));
    let printed = String::from_utf8(analyze.args([&file]).output()?.stdout)?;
    // Its log comes first.
    let json = String::from_iter(printed.lines().skip_while(|line| !line.starts_with('[')));
    let found: Vec<Value> =
        serde_json::from_str(&json).with_context(|| format!("{file:?}: {printed}"))?;
    let found = found.iter().map(|it| (text(&it["code"]).into(), text(&it["origin"]).into()));
    Ok(Case { files: vec![file], found: found.collect(), ..Case::default() })
}

fn our_findings(bed: &Bed, case: &Case) -> Result<Vec<Value>> {
    let mut documents = vec![STOCK_GATEWAY.to_owned()];
    for file in &case.files {
        // No API server takes these for a Service's protocol, and we report them as invalid.
        let mend = |document: &str| match document.contains("\nkind: Service\n") {
            true => ["HTTPS", "HTTP"].iter().fold(document.to_owned(), |it, name| {
                it.replace(&format!("protocol: {name}\n"), "protocol: SCTP\n")
            }),
            false => document.to_owned(),
        };
        documents.extend(fs::read_to_string(file)?.split_inclusive("\n---").map(mend));
        documents.push("\n---\n".into());
    }
    if let Some(path) = &case.mesh_config {
        let metadata = json!({ "name": "istio", "namespace": "istio-system" });
        let data = json!({ "mesh": fs::read_to_string(path)? });
        let map =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data });
        documents.push(map.to_string());
    }
    documents.insert(1, "---\n".into());
    findings(&check()?.flag("--file", bed.write("case.yaml", documents.concat())?))
}

/// istioctl reports each party to a conflict. We report the loser, and name the winner.
fn covers(ours: &Value, code: &str, origin: &str) -> bool {
    let (kind, path) = origin.split_once(' ').unwrap_or_default();
    let object = &ours["object"];
    let is_same = |namespace: &str, name: &str| match path.split_once('/') {
        Some(theirs) => theirs == (namespace, name),
        None => path == name && ["", "default"].contains(&namespace),
    };
    let names_winner = ["conflict", "shared-certificate"].contains(&text(&ours["code"]))
        && text(&ours["message"])
            .split([' ', ','])
            .filter_map(|word| word.split_once('/'))
            .any(|(namespace, name)| is_same(namespace, name));
    ours["istioCodes"].as_array().is_some_and(|codes| codes.contains(&code.into()))
        && object["kind"] == kind
        && (is_same(text(&object["namespace"]), text(&object["name"])) || names_winner)
}

#[test]
fn what_istioctl_finds_is_found() -> Result<()> {
    Bed::run(async |bed| {
        let analysis = locate::istio_source()?.join(ANALYSIS);
        let mut cases = cases_of_istios_tests(&analysis)?;
        cases.retain(|case| !NOT_APPLICABLE.contains(&case.analyzer.as_str()));
        for entry in fs::read_dir(analysis.join("analyzers/testdata"))? {
            let path = entry?.path();
            if path.is_file() && fs::read_to_string(&path)?.contains("kind:") {
                cases.push(case_of_istioctl(path)?);
            }
        }
        let (mut missed, mut totals) = (Vec::new(), [0, 0]);
        cases.retain(|case| !case.found.is_empty());
        for case in &cases {
            let ours = our_findings(bed, case)?;
            totals[usize::from(case.analyzer.is_empty())] += case.found.len();
            let lacking = case
                .found
                .iter()
                .filter(|(code, origin)| !ours.iter().any(|it| covers(it, code, origin)));
            missed.extend(lacking.map(|it| (case.files[0].file_name(), it)));
        }
        assert!(missed.is_empty(), "{missed:?}");

        let all = fs::read_to_string(analysis.join("analyzers/all.go"))?;
        let all = all.lines().filter_map(|line| line.trim().strip_prefix('&')?.strip_suffix("{},"));
        let mut applicable = BTreeSet::from_iter(all.filter(|it| !NOT_APPLICABLE.contains(it)));
        applicable.insert("schemaValidation.CollectionValidationAnalyzer");
        let tried = BTreeSet::from_iter(
            cases.iter().map(|it| it.analyzer.as_str()).filter(|it| !it.is_empty()),
        );
        assert_eq!(tried, applicable);
        println!(
            "{} analyzers: {} findings of Istio's tests, {} of istioctl",
            tried.len(),
            totals[0],
            totals[1]
        );
        Ok(())
    })
}
