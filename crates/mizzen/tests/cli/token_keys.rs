//! The commands that fetch keys, against an issuer that the test runs.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use crate::support::{KilledOnDrop, inbound_filters, mizzen, run_with_input};

const KEYS: &str = r#"{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "MTExMTExMTExMTExMTExMTExMTExMTExMTExMTExMTE"}]}"#;
const ALLOW_LOOPBACK: (&str, &str) = ("ALLOWED_CIDRS_IN_JWKS_URIS", "127.0.0.1/32");

/// Gives a policy that names a slow issuer, and how many requests that has answered.
fn issuer() -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let policy = format!(
        "{{apiVersion: security.istio.io/v1, kind: RequestAuthentication, metadata: {{name: a, namespace: foo}},
          spec: {{jwtRules: [{{issuer: a, jwksUri: 'http://{}/keys'}}]}}}}",
        listener.local_addr().unwrap()
    );
    let answered = Arc::new(AtomicUsize::new(0));
    let counter = answered.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            thread::sleep(Duration::from_millis(300));
            counter.fetch_add(1, Ordering::SeqCst);
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{KEYS}", KEYS.len()).ok();
        }
    });
    (policy, answered)
}

#[test]
fn render_fetches_only_for_a_sidecar_and_from_an_admitted_address() {
    let (policy, answered) = issuer();
    let provider = |variables: &[(&str, &str)]| {
        let (filters, errors) = inbound_filters(&policy, true, variables);
        let filter = filters.iter().find(|filter| filter["name"] == "envoy.filters.http.jwt_authn");
        (filter.unwrap()["typedConfig"]["providers"]["origins-0"].clone(), errors)
    };
    let (refused, errors) = provider(&[]);
    assert_ne!(refused["localJwks"]["inlineString"].as_str().unwrap(), KEYS);
    assert!(errors.contains("the address 127.0.0.1 is refused"), "{errors}");

    let (remote, _) = provider(&[ALLOW_LOOPBACK, ("PILOT_JWT_ENABLE_REMOTE_JWKS", "envoy")]);
    assert!(remote["remoteJwks"]["httpUri"]["cluster"].as_str().unwrap().ends_with("||127.0.0.1"));
    let for_ztunnel =
        run_with_input(mizzen("render --ztunnel a -f -").envs([ALLOW_LOOPBACK]), &policy);
    assert!(for_ztunnel.status.success());
    assert_eq!(answered.load(Ordering::SeqCst), 0);

    assert_eq!(provider(&[ALLOW_LOOPBACK]).0["localJwks"]["inlineString"], KEYS);
}

#[test]
fn serve_is_not_ready_before_the_first_attempt_has_ended() {
    let ((policy, answered), folder) = (issuer(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("mesh.yaml"), policy).unwrap();
    let ports = "--grpcAddr :0 --secureGRPCAddr :0 --httpAddr :0 --monitoringAddr :0";
    let mut serve = mizzen(&format!("serve {ports} --config mesh.yaml --state-dir state"));
    serve.current_dir(&folder).envs([ALLOW_LOOPBACK]).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = KilledOnDrop(serve.spawn().unwrap());
    let mut printed = BufReader::new(server.0.stdout.take().unwrap()).lines();
    assert!(printed.any(|line| line.unwrap().contains("Mizzen is serving")));
    assert_eq!(answered.load(Ordering::SeqCst), 1);
}
