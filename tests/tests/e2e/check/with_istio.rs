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
/// `check` lints one cluster, and istioctl does not run the last.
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

/// Our errors and warnings, of an analyzer's own sorts, that it does not have. Each is true.
const FURTHER: &[&str] = &[
    // The patch has no operation.
    "envoy-filter-remove-operation.yaml patch-operation test-remove-4",
    // The key is not the certificate's.
    "gateway-secrets.yaml unusable-secret defaultgateway-noerrors",
    // New pods would get the distroless image.
    "injection-image-distroless.yaml outdated-proxy enabled-namespace-2",
    // Its resolution is NONE, for which no address is allocated.
    "serviceentry-address-allocated.yaml missing-address address-allocated",
    // The pod that it selects is in a namespace without injection.
    "sidecar-default-selector.yaml unmatched-selector has-selector",
    // An earlier prefix covers an exact path.
    "virtualservice_dupmatches.yaml shadowed-route uri-with-prefix-exact",
];

#[derive(Default)]
struct Case {
    analyzer: String,
    files: Vec<PathBuf>,
    mesh_config: Option<PathBuf>,
    found: BTreeSet<Found>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Found {
    code: String,
    object: String,
    /// Our codes that may stand for it, where Istio's has several meanings. Empty for any.
    meanings: &'static [&'static str],
}

/// `context` is istioctl's message, or the name of the analyzer.
fn found(code: &str, object: &str, context: &str) -> Found {
    let says = |words: &[&str]| words.iter().any(|it| context.contains(it));
    let meanings: &[&str] = match code {
        "IST0101" if says(&["subset in", "DestinationRuleAnalyzer"]) => &["unknown-subset"],
        "IST0101" if says(&["gateway not found", "virtualservice.GatewayAnalyzer"]) => {
            &["unknown-gateway"]
        }
        "IST0101" if says(&["DestinationHostAnalyzer"]) => &["unknown-host", "unknown-port"],
        "IST0101" if says(&["SecretAnalyzer"]) => &["unusable-secret", "unmatched-selector"],
        "IST0101" if says(&["authz."]) => &["unknown-namespace"],
        "IST0101" => &["unmatched-selector"],
        "IST0133" if says(&["exposes internal"]) => &["internal-api"],
        "IST0133" => &["doubtful", "deprecated", "missing-address", "unknown-field"],
        _ => &[],
    };
    Found { code: code.into(), object: object.into(), meanings }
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
    let expectation = |written: &str, analyzer: &str| {
        let (name, _) = written.split_once(',')?;
        let message = messages.iter().find(|it| it["name"] == name)?;
        Some(found(text(&message["code"]), between(written, "\"", '"')?, analyzer))
    };
    let case = |row: &str| {
        let files = between(row, "{", '}')?.split('"').filter(|it| it.starts_with("testdata/"));
        let analyzer = between(row, "analyzer:", ',')?.split(['{', '(']).next()?;
        Some(Case {
            analyzer: analyzer.to_owned(),
            files: files.map(|path| folder.join(path)).collect(),
            mesh_config: between(row, "meshConfigFile:", ',').map(|path| folder.join(path)),
            found: row
                .split("{msg.")
                .skip(1)
                .map(|it| expectation(it, analyzer))
                .collect::<Option<_>>()?,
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
    let all: Vec<Value> =
        serde_json::from_str(&json).with_context(|| format!("{file:?}: {printed}"))?;
    let found =
        all.iter().map(|it| found(text(&it["code"]), text(&it["origin"]), text(&it["message"])));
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

fn is_of_sort(ours: &Value, theirs: &Found) -> bool {
    ours["istioCodes"].as_array().is_some_and(|codes| codes.contains(&theirs.code.as_str().into()))
        && (theirs.meanings.is_empty() || theirs.meanings.contains(&text(&ours["code"])))
}

/// istioctl reports each party to a conflict. We report the loser, and name the winner.
fn covers(ours: &Value, theirs: &Found) -> bool {
    let (kind, path) = theirs.object.split_once(' ').unwrap_or_default();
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
    // Of a gateway that does not exist, istioctl also says that it lacks the hosts.
    let follows = theirs.code == "IST0132" && ours["code"] == "unknown-gateway";
    (is_of_sort(ours, theirs) || follows)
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
        let mut further = BTreeSet::new();
        for case in &cases {
            let ours = our_findings(bed, case)?;
            totals[usize::from(case.analyzer.is_empty())] += case.found.len();
            let lacking =
                case.found.iter().filter(|theirs| !ours.iter().any(|it| covers(it, theirs)));
            missed.extend(lacking.map(|it| (case.files[0].file_name(), it)));
            // What the analyzer finds in other cases and not in this one may be a false alarm.
            let alike =
                cases.iter().filter(|it| it.analyzer == case.analyzer && !it.analyzer.is_empty());
            for finding in ours.iter().filter(|it| it["severity"] != "note") {
                if alike.clone().flat_map(|it| &it.found).any(|theirs| is_of_sort(finding, theirs))
                    && !case.found.iter().any(|theirs| covers(finding, theirs))
                {
                    let file = case.files[0].file_name().unwrap_or_default().display();
                    further.insert(format!(
                        "{file} {} {}",
                        text(&finding["code"]),
                        text(&finding["object"]["name"])
                    ));
                }
            }
        }
        assert!(missed.is_empty(), "{missed:?} {further:#?}");
        assert_eq!(further, FURTHER.iter().map(|it| it.to_string()).collect());

        let all = fs::read_to_string(analysis.join("analyzers/all.go"))?;
        let all = all.lines().filter_map(|line| line.trim().strip_prefix('&')?.strip_suffix("{},"));
        let mut applicable = BTreeSet::from_iter(all.filter(|it| !NOT_APPLICABLE.contains(it)));
        applicable.insert("schemaValidation.CollectionValidationAnalyzer");
        let tried = BTreeSet::from_iter(
            cases
                .iter()
                .filter(|it| !it.found.is_empty())
                .map(|it| it.analyzer.as_str())
                .filter(|it| !it.is_empty()),
        );
        assert_eq!(tried, applicable);
        println!(
            "{} analyzers: {} pairs of code and object of Istio's tests, {} of istioctl",
            tried.len(),
            totals[0],
            totals[1]
        );
        Ok(())
    })
}
