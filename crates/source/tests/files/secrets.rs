//! What is kept of Secrets and ConfigMaps.

use mizzen_api::Object;
use mizzen_api::secret::{Flaw, Secret};
use rcgen::{CertificateParams, KeyPair, SignatureAlgorithm};
use serde_json::{Value, json};

use crate::support::State;

fn pair(algorithm: &'static SignatureAlgorithm) -> [String; 2] {
    let key = KeyPair::generate_for(algorithm).unwrap();
    [CertificateParams::default().self_signed(&key).unwrap().pem(), key.serialize_pem()]
}

fn document(kind: &str, field: &str, entries: Value) -> String {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "site"}, field: entries})
        .to_string()
}

fn secret(entries: Value) -> Secret {
    match &State::of(document("Secret", "stringData", entries)).records["site"].object {
        Some(Object::Secret(secret)) => (**secret).clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_key_of_any_common_type_must_be_that_of_its_certificate() {
    for algorithm in [
        &rcgen::PKCS_RSA_SHA256,
        &rcgen::PKCS_ECDSA_P256_SHA256,
        &rcgen::PKCS_ECDSA_P384_SHA384,
        &rcgen::PKCS_ED25519,
    ] {
        let ([certificate, key], [_, other_key]) = (pair(algorithm), pair(algorithm));
        for [chain_entry, key_entry] in [["tls.crt", "tls.key"], ["cert", "key"]] {
            let read =
                |key: &str| secret(json!({chain_entry: certificate, key_entry: key})).key_pair;
            assert_eq!(read(&key).unwrap().key.expose(), key.as_bytes());
            assert!(read(&key.replace('\n', "\r\n")).is_ok_and(|pair| !pair.is_too_short));
            assert!(matches!(read(&other_key), Err(Flaw::Malformed(_))));
            assert!(matches!(read(""), Err(Flaw::Lacking(_))));
        }
    }
}

#[test]
fn a_pair_that_is_cut_anywhere_is_malformed() {
    let [certificate, key] = pair(&rcgen::PKCS_ECDSA_P256_SHA256);
    let cuts = |pem: &str| {
        let (head, rest) = pem.split_once('\n').unwrap();
        let (body, foot) = rest.split_at(rest.find("-----END").unwrap());
        let body = body.replace('\n', "");
        Vec::from_iter(
            (0..body.len()).step_by(4).map(|end| format!("{head}\n{}\n{foot}", &body[..end])),
        )
    };
    let broken = cuts(&certificate).into_iter().map(|cut| (cut, key.clone()));
    for (certificate, key) in
        broken.chain(cuts(&key).into_iter().map(|cut| (certificate.clone(), cut)))
    {
        let read = secret(json!({"tls.crt": certificate, "tls.key": key}));
        assert!(matches!(read.key_pair, Err(Flaw::Malformed(_))));
    }
}

#[test]
fn a_config_map_gives_only_roots() {
    let [certificate, key] = pair(&rcgen::PKCS_ECDSA_P256_SHA256);
    let roots =
        |entries| match &State::of(document("ConfigMap", "data", entries)).records["site"].object {
            Some(Object::ConfigMap(map)) => map.roots.clone(),
            other => panic!("{other:?}"),
        };
    assert_eq!(
        roots(json!({"ca.crt": certificate})).unwrap().bundle.expose(),
        certificate.as_bytes()
    );
    assert!(matches!(roots(json!({"ca.crt": key})), Err(Flaw::Malformed(_))));
    assert!(matches!(roots(json!({"tls.crt": certificate})), Err(Flaw::Lacking(_))));
}

#[test]
fn no_value_is_printed_and_other_entries_are_not_kept() {
    let [certificate, key] = pair(&rcgen::PKCS_ECDSA_P256_SHA256);
    let with_password =
        |password| secret(json!({"tls.crt": certificate, "tls.key": key, "password": password}));
    assert_eq!(with_password("one"), with_password("another"));
    assert!(format!("{:?}", with_password("one")).contains("chain: <hidden>, key: <hidden>"));

    let head = "apiVersion: v1\nkind: Secret\nmetadata: {name: site}\n";
    for mistake in [
        "data: hunter2",
        "data: [hunter2]",
        "data: {tls.crt: hunter2!, tls.key: [hunter2]}",
        "stringData: {tls.crt: hunter2, tls.key: hunter2}",
        "stringData:\n  tls.key: hunter2\n hunter2",
        "stringData:\n  tls.key: \"hunter2",
        "stringData:\n  tls.key: !!binary hunter2!",
    ] {
        let printed = format!("{:?}", State::of(format!("{head}{mistake}\n")));
        assert!(!printed.contains("hunter2"), "{printed}");
    }
}
