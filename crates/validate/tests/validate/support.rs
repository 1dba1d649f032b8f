//! Objects to judge, and outside test data.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mizzen_api::yaml;
use mizzen_validate::{Finding, IstioKind};
use serde_json::{Value, json};

pub(crate) fn in_workspace(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A path within `MIZZEN_SHARED`. With no such data, it says so.
pub(crate) fn shared(path: &str) -> Option<PathBuf> {
    let root = env::var_os("MIZZEN_SHARED").filter(|root| !root.is_empty());
    if root.is_none() {
        // The test harness would swallow eprintln!.
        drop(writeln!(io::stderr(), "left out: the cases in $MIZZEN_SHARED/{path}"));
    }
    Some(in_workspace(root?).join(path))
}

pub(crate) fn documents(text: &str) -> Vec<Value> {
    let parsed = text.split("\n---").map(|document| yaml::parse(document).unwrap());
    parsed.filter(Value::is_object).collect()
}

pub(crate) fn kind(name: &str) -> &'static IstioKind {
    IstioKind::ALL.iter().find(|kind| kind.name == name).unwrap()
}

pub(crate) fn object(spec: &Value) -> Value {
    json!({"metadata": {"name": "case", "namespace": "shop"}, "spec": spec})
}

pub(crate) fn written(spec: &str) -> Value {
    object(&yaml::parse(spec).unwrap())
}

pub(crate) fn fields(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.field.as_str()).collect()
}
