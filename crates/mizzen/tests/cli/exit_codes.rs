//! Zero is clean, one is findings and two is an error.

use std::fs;

use mizzen_wire::type_url::ADDRESS;

use crate::support::{mizzen, printed_json, workspace};

#[test]
fn the_example_renders_cleanly_and_the_same_in_either_format() {
    let [json, yaml] = ["json", "yaml"].map(|format| {
        mizzen("render --ztunnel any -f examples/shop -o").arg(format).output().unwrap()
    });
    assert_eq!((json.status.code(), &json.stderr[..]), (Some(0), &b""[..]));
    let from_yaml = mizzen_api::yaml::parse(str::from_utf8(&yaml.stdout).unwrap()).unwrap();
    assert_eq!(from_yaml, printed_json(&json));
}

#[test]
fn a_finding_names_file_line_object_and_field_and_the_rest_is_printed() {
    let folder = tempfile::tempdir().unwrap();
    let services = fs::read_to_string(workspace().join("examples/shop/services.yaml")).unwrap();
    let broken = services.replace("port: 9000", "port: grpc");
    let line = broken.lines().position(|line| line == "  name: orders").unwrap() - 2;
    fs::write(folder.path().join("services.yaml"), broken).unwrap();

    let mut render = mizzen("render --ztunnel any -f services.yaml -o json");
    let output = render.current_dir(&folder).output().unwrap();
    let (errors, sent) = (String::from_utf8_lossy(&output.stderr), printed_json(&output));
    let expected =
        format!("error: services.yaml:{line}: Service shop/orders: spec.ports[0].port: ");
    assert!(errors.starts_with(&expected), "{errors}");
    assert_eq!(output.status.code(), Some(1));
    let sent = sent[ADDRESS].to_string();
    assert!(sent.contains("catalog.shop.svc") && !sent.contains("orders.shop.svc"), "{sent}");
}

#[test]
fn an_error_says_what_is_wrong_and_prints_nothing_else() {
    let render = "render --ztunnel any -f examples/shop";
    for (arguments, variable, cause) in [
        ("render --ztunnel any -f absent.yaml", None, "absent.yaml"),
        ("render -f examples/shop", None, "--ztunnel"),
        ("render --node absent.json -f examples/shop", None, "absent.json"),
        ("compare --against nowhere -f examples/shop", None, "HOST:PORT"),
        (render, Some(("PILOT_AUTO_ALLOW_WAYPOINT_POLICY", "maybe")), "not true or false"),
        ("serve --config examples/shop", Some(("XDS_AUTH", "false")), "XDS_AUTH"),
    ] {
        let output = mizzen(arguments).envs(variable).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(errors.contains(cause), "{arguments}: {errors}");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{arguments}");
    }
}

#[test]
fn a_broken_kubeconfig_is_named_and_neither_quoted_nor_passed_over() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "users: [{user: {token: swordfish}}").unwrap();
    let output = mizzen("check").env("KUBECONFIG", file.path()).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(errors.contains(file.path().to_str().unwrap()), "{errors}");
    assert!(output.status.code() == Some(2) && !errors.contains("swordfish"), "{errors}");
}
