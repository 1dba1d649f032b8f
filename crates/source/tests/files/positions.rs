//! Where objects and their fields are written.

use std::fs;

use mizzen_api::{Installation, Kind};
use mizzen_source::files::Files;

/// The line, the column and the text that is meant, for a field of the Service `b`.
fn place(content: impl AsRef<[u8]>, field: &str) -> (usize, usize, String) {
    let (file, installation) = (tempfile::NamedTempFile::new().unwrap(), Installation::default());
    fs::write(&file, content).unwrap();
    let object = installation.key("default".into(), "b".into()).of_kind(Kind::Service);
    let (files, _) = Files::load(installation, vec![file.path().into()]).unwrap();
    let found = files.position(&object, field).unwrap();
    (
        found.line,
        found.column,
        found.text.chars().skip(found.column - 1).take(found.width).collect(),
    )
}

const SERVICE: &str = "# é\n---\napiVersion: v1\nkind: Service\nmetadata:\n  name: b\n  \
                       labels: {é: é, istio.io/rev: a, istio: b}\nspec:\n  ports:\n  - port: 80\n  - port: 81 # c\n";

#[test]
fn a_field_is_found_or_else_its_nearest_parent() {
    let windows = format!("\u{feff}{}", SERVICE.replace('\n', "\r\n"));
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for content in [SERVICE.as_bytes(), windows.as_bytes(), &wide] {
        assert_eq!(place(content, ""), (3, 1, "apiVersion: v1".into()));
        assert_eq!(place(content, "spec.ports[1].port"), (11, 5, "port: 81".into()));
        assert_eq!(place(content, "spec.ports[2].name"), (9, 3, "ports".into()));
        for field in ["metadata.labels.istio.io/rev", "metadata.labels[istio.io/rev]"] {
            assert_eq!(place(content, field), (7, 18, "istio.io/rev: a".into()));
        }
    }
}

#[test]
fn items_of_lists_are_found() {
    let head = "apiVersion: v1, kind: Service, metadata";
    let list = |items: &str| format!("apiVersion: v1\nkind: List\nitems:\n{items}");
    let plain =
        list(&format!("  - {{{head}: {{name: a}}}}\n  # c\n  -\n    {{{head}: {{name: b}}}}\n"));
    assert_eq!(place(plain, "kind"), (7, 22, "kind: Service".into()));
    let merged =
        list(&format!("- &a {{{head}: {{name: a}}}}\n- <<: *a\n  metadata: {{name: b}}\n"));
    assert_eq!(place(&merged, "metadata.name"), (6, 14, "name: b".into()));
    assert_eq!(place(&merged, "kind").0, 4);
    let item = |name| {
        format!(r#"{{"apiVersion": "v1", "kind": "Service", "metadata": {{"name": "{name}"}}}}"#)
    };
    let json = format!("{{\"kind\": \"List\", \"items\": [\n\t{}, {}]}}", item("a"), item("b"));
    assert_eq!(place(json, "metadata.name"), (2, 123, r#""name": "b""#.into()));
}
