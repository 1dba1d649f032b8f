//! The same objects, as different people and tools write them.

use std::fs;

use mizzen_api::Installation;
use mizzen_source::files::Files;
use serde_json::json;

use crate::support::{State, service};

fn plain() -> String {
    format!("{}---\n{}", service("a"), service("b"))
}

#[track_caller]
fn reads_as_plain(bytes: impl AsRef<[u8]>) {
    let (state, expected) = (State::of(&bytes), State::of(plain()));
    assert_eq!(expected.served(), ["a", "b"]);
    assert_eq!(state, expected, "{}", String::from_utf8_lossy(bytes.as_ref()));
}

#[test]
fn line_endings_and_encodings_make_no_difference() {
    let windows = format!("\u{feff}{}", plain().replace('\n', "\r\n"));
    reads_as_plain(&windows);
    reads_as_plain(&windows[3..]);
    reads_as_plain(plain().replace('\n', "\r"));
    reads_as_plain(plain().trim_end());
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        reads_as_plain(Vec::from_iter(windows.encode_utf16().flat_map(order)));
    }
}

#[test]
fn comments_empty_documents_and_other_kinds_are_skipped() {
    let (a, b) = (service("a"), service("b"));
    let other =
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: c}\nnote: |\n  ---\n  kind: x\n";
    reads_as_plain(format!("# Top\n---\n---\n# Source: chart\n{a}--- # next\n{b}...\n---\n\n"));
    reads_as_plain(format!("%YAML 1.2\n---\n{a}---\n{other}---\n{b}"));
    reads_as_plain(plain().replace("spec:", "  labels:\nstatus: null\nspec:"));
    assert_eq!(State::of("").problems(), "");
}

#[test]
fn anchors_and_merge_keys_are_followed() {
    reads_as_plain(
        "apiVersion: v1\nkind: List\nitems:\n\
         - &a {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}]}}\n\
         - {<<: *a, metadata: {name: b}}\n",
    );
}

#[test]
fn json_is_read_as_a_stream_an_array_or_a_list() {
    let [a, b] = ["a", "b"].map(|name| mizzen_api::yaml::parse(&service(name)).unwrap());
    let bare = [&a, &b].map(|item| json!({"metadata": item["metadata"], "spec": item["spec"]}));
    reads_as_plain(format!("{a:#}\n{b}"));
    reads_as_plain(format!("{a}\n---\n{b}"));
    reads_as_plain(json!([a, b]).to_string());
    reads_as_plain(json!({"apiVersion": "v1", "kind": "List", "items": [a, b]}).to_string());
    reads_as_plain(json!({"apiVersion": "v1", "kind": "ServiceList", "items": bare}).to_string());
}

#[test]
fn a_file_large_enough_to_be_read_in_parallel_keeps_its_order() {
    let padding = format!("---\n# {}\n", "x".repeat(1000)).repeat(300);
    let state = State::of(format!("{}{padding}{}", service("a").replace("80", "81"), plain()));
    assert_eq!(state.records["a"].object, State::of(plain()).records["a"].object);
    assert!(state.problems().contains("replaces a different definition at mesh.yaml:1"));
}

#[test]
fn a_folder_gives_its_visible_manifests_in_any_letter_case() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("deep")).unwrap();
    let files = ["a.YAML", "deep/b.Yml", "c.JSON", "d.txt", ".e.yaml", "f.yaml~"];
    for (file, name) in files.into_iter().zip('a'..) {
        fs::write(folder.path().join(file), service(&name.to_string())).unwrap();
    }
    let (_, updates) = Files::load(Installation::default(), vec![folder.path().into()]).unwrap();
    assert_eq!(State::default().after(updates).served(), ["a", "b", "c"]);
}

#[test]
fn a_yaml_list_is_read_item_by_item() {
    let [a, b] =
        ["a", "b"].map(|name| format!("- {}\n", service(name).trim_end().replace('\n', "\n  ")));
    let list = |items: &str| format!("apiVersion: v1\nitems:\n{items}kind: List\nmetadata: {{}}\n");
    reads_as_plain(list(&format!("{a}\n# Next\n{b}")).replace('\n', "\r\n"));
    let broken = State::of(list(&format!("{a}- kind: [\n{b}")));
    assert_eq!(broken.served(), ["a", "b"]);
    assert!(broken.problems().contains("mesh.yaml:"));
    // What has lost its indentation is not taken for the end of the list.
    assert_ne!(State::of(list(&format!("{a}spec\n{b}"))).problems(), "");
}

#[test]
fn files_may_be_joined_with_their_byte_order_marks_or_end_markers() {
    let (a, b) = (service("a"), service("b"));
    for joint in
        ["---\n\u{feff}", "\u{feff}---\n", "...\n", "...\n# Next\n", "...\n%YAML 1.2\n---\n"]
    {
        reads_as_plain(format!("\u{feff}{a}{joint}{b}"));
    }
}

#[test]
fn a_file_of_one_document_may_have_spare_separators_tabs_and_any_encoding() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        mizzen_source::files::read_document(file.path()).map_err(|error| error.to_string())
    };
    for text in ["---\n# None\n---\nid: a\n---\n", "{\r\n\t\"id\":\t\"a\"\r\n}", "<<: {id: a}\r"] {
        let wide =
            Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [text.as_bytes(), &wide] {
            assert_eq!(read(bytes), Ok(json!({"id": "a"})), "{text}");
        }
    }
    assert!(read(b"id: a\n---\nid: b").unwrap_err().contains("line 2: expected one document"));
    assert!(read(b"id: caf\xe9").unwrap_err().contains("not UTF-8"));
}

#[test]
fn a_whole_number_may_be_written_as_helm_writes_large_ones() {
    reads_as_plain(plain().replace("80", "8e+01"));
    reads_as_plain(plain().replace("80", "80.0"));
}
