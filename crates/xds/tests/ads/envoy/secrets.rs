//! Secrets, which come from a shelf of the stream's own.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use mizzen_collections::Text;
use mizzen_wire::ProxySecrets;
use mizzen_wire::envoy::service::discovery::v3::DeltaDiscoveryRequest;
use mizzen_wire::type_url::{EXTENSION_CONFIG, SECRET};
use mizzen_xds::{Lag, Protocol, Proxy, Role, SecretShelf, Standing};
use tokio::sync::watch;
use tokio::time::advance;

use super::client::Envoy;
use super::mesh::{Mesh, PROTOCOLS, resource};
use crate::inquiry::{behind, inquire, standing};

struct Stream {
    envoy: Envoy,
    asked: watch::Receiver<Vec<Text>>,
    shelf: SecretShelf,
}

type Opened = mpsc::Receiver<(watch::Receiver<Vec<Text>>, SecretShelf)>;

fn connect(mesh: &Mesh, protocol: Protocol) -> (Envoy, Opened) {
    let (sender, opened) = mpsc::channel();
    let role = Role::Envoy(Box::new(|_| Box::pin(std::future::pending())));
    let proxy = Proxy {
        secrets: Some(Box::new(move |asked, shelf| sender.send((asked, shelf)).unwrap())),
        extensions: Some(Box::new(|_, _| {})),
        ..Proxy::new("pod.namespace".into(), role)
    };
    (Envoy::new(protocol, mesh.server.connect_over(protocol, |_| Ok(proxy))), opened)
}

impl Stream {
    fn asking(mesh: &Mesh, protocol: Protocol, names: &[&str]) -> Self {
        let (mut envoy, opened) = connect(mesh, protocol);
        envoy.subscribe(SECRET, names);
        assert_eq!(envoy.read(), [""; 0], "nothing is decided yet");
        let (asked, shelf) = opened.try_recv().unwrap();
        Self { envoy, asked, shelf }
    }

    /// Each granted one is written `name=content`.
    fn offer(&mut self, granted: &[&str], withheld: &[&str]) -> Vec<String> {
        let granted = granted.iter().map(|entry| entry.split_once('=').unwrap());
        self.shelf.put(Arc::new(ProxySecrets {
            granted: granted.map(|(name, content)| resource(SECRET, name, content)).collect(),
            withheld: withheld.iter().map(|&name| name.into()).collect(),
        }));
        self.envoy.read()
    }
}

fn removal(protocol: Protocol, name: &str) -> [String; 1] {
    [if protocol == Protocol::Delta { format!("Secret -{name}") } else { "Secret".into() }]
}

#[tokio::test(start_paused = true)]
async fn only_what_is_asked_for_and_has_changed_is_sent() {
    for protocol in PROTOCOLS {
        let mut stream = Stream::asking(&Mesh::new(), protocol, &["b", "a"]);
        assert_eq!(*stream.asked.borrow(), ["a", "b"]);
        assert_eq!(stream.offer(&["a=1", "b=1", "c=1"], &[]), ["Secret +a +b"]);
        assert_eq!(stream.offer(&["a=1", "b=2", "c=2"], &[]), ["Secret +b"]);
        stream.envoy.subscribe(SECRET, &["b"]);
        assert_eq!(stream.envoy.settle(), [""; 0]);
        stream.envoy.subscribe(SECRET, &["a", "b"]);
        assert_eq!(stream.envoy.settle(), ["Secret +a"]);
        drop(stream.envoy);
        assert!(stream.asked.has_changed().is_err(), "the names end with the stream");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_waits_a_moment_but_a_withdrawal_does_not() {
    for protocol in PROTOCOLS {
        let mut stream = Stream::asking(&Mesh::new(), protocol, &["a", "late", "never"]);
        assert_eq!(stream.offer(&["a=1"], &["late", "never"]), ["Secret +a"]);
        assert_eq!(stream.offer(&["a=1", "late=1"], &["never"]), ["Secret +late"]);
        advance(Duration::from_secs(1)).await;
        assert_eq!(stream.envoy.read(), removal(protocol, "never"));
        assert_eq!(stream.offer(&["late=1"], &["a", "never"]), removal(protocol, "a"));
        assert_eq!(stream.offer(&["a=1", "late=1"], &["never"]), ["Secret +a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_secret_is_singled_out_so_that_the_others_are_taken() {
    for protocol in PROTOCOLS {
        let mut stream = Stream::asking(&Mesh::new(), protocol, &["a", "bad", "c", "d"]);
        stream.offer(&["a=1", "bad=1", "c=1", "d=1"], &[]);
        let (envoy, mut taken) = (&mut stream.envoy, Vec::new());
        let mut answers = vec![(envoy.nonces[SECRET].clone(), true)];
        while let Some((nonce, is_rejected)) = answers.pop() {
            envoy.respond(SECRET, &nonce, is_rejected.then_some("no good: -----BEGIN KEY"));
            while let Some(response) = envoy.step() {
                answers.push((envoy.nonces[SECRET].clone(), response.contains("bad")));
                taken.extend((!response.contains("bad")).then_some(response));
            }
        }
        assert_eq!(taken, ["Secret +c +d", "Secret +a"].map(String::from));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejection_is_recorded_without_what_it_quotes() {
    let mesh = Mesh::new();
    let mut stream = Stream::asking(&mesh, Protocol::Delta, &["a"]);
    stream.offer(&["a=1"], &[]);
    stream.envoy.respond(SECRET, "1", Some("invalid: tls_certificate { private_key: xyz }"));
    stream.envoy.read();
    let connection = &mesh.server.hub.connections()[0];
    assert_eq!(connection.progress()[0].rejection.as_deref(), Some("invalid: tls_certificate "));
    assert_eq!(mesh.server.hub.intended_for(connection, SECRET), []);
}

#[tokio::test(start_paused = true)]
async fn secrets_or_extension_configs_have_twenty_thousand_names() {
    let names = Vec::from_iter((0..20_001).map(|number| number.to_string()));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    for protocol in PROTOCOLS {
        for type_url in [SECRET, EXTENSION_CONFIG] {
            for (count, expected) in
                [(20_000, None), (20_001, Some(tonic::Code::ResourceExhausted))]
            {
                let (mut envoy, _opened) = connect(&Mesh::new(), protocol);
                envoy.subscribe(type_url, &names[..count]);
                envoy.read();
                assert_eq!(envoy.stream.ended.map(|status| status.code()), expected, "{type_url}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_names_of_secrets_or_of_extension_configs_have_two_mebibytes() {
    let refused = Some(tonic::Code::ResourceExhausted);
    for protocol in PROTOCOLS {
        for type_url in [SECRET, EXTENSION_CONFIG] {
            for (bytes, expected) in [(2 << 20, None), ((2 << 20) + 1, refused)] {
                let (mut envoy, _opened) = connect(&Mesh::new(), protocol);
                envoy.subscribe(type_url, &[&"a".repeat(bytes)]);
                envoy.read();
                assert_eq!(envoy.stream.ended.map(|status| status.code()), expected, "{type_url}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_proxy_that_reconnects_is_sent_what_differs_and_loses_what_it_may_not_have() {
    let (mut envoy, opened) = connect(&Mesh::new(), Protocol::Delta);
    let names = ["current", "revoked", "stale"];
    let held = |name: &str| (name.to_owned(), resource(SECRET, name, "1").version().to_string());
    envoy.subscribe(SECRET, &[]);
    envoy.stream.send(DeltaDiscoveryRequest {
        type_url: SECRET.into(),
        resource_names_subscribe: names.map(String::from).into(),
        initial_resource_versions: names.map(held).into(),
        ..Default::default()
    });
    envoy.read();
    let (asked, shelf) = opened.try_recv().unwrap();
    let mut stream = Stream { envoy, asked, shelf };
    assert_eq!(stream.offer(&["current=1", "stale=2"], &["revoked"]), ["Secret +stale -revoked"]);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_secret_is_not_accepted_with_the_other_half_of_its_response() {
    let mesh = Mesh::new();
    let mut stream = Stream::asking(&mesh, Protocol::Delta, &["a", "b"]);
    let inquiry = inquire(&mesh.server);
    stream.envoy.read();
    assert_eq!(standing(&inquiry), behind(SECRET, Lag::Awaited("a".into())));
    stream.offer(&["a=bad", "b=1"], &[]);
    for error in [Some("both"), Some("no key"), None] {
        stream.envoy.respond(SECRET, &stream.envoy.nonces[SECRET], error);
        stream.envoy.step();
        assert_ne!(standing(&inquiry), Standing::Accepted);
    }
    assert_eq!(standing(&inquiry), behind(SECRET, Lag::Rejected("no key".into())));
    stream.offer(&["a=good", "b=1"], &[]);
    stream.envoy.settle();
    assert_eq!(standing(&inquiry), Standing::Accepted);
}
