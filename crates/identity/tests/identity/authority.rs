use std::time::Duration;

use mizzen_identity::authority::Error;
use mizzen_identity::csr;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, PublicKeyData, SanType};
use time::OffsetDateTime;

use crate::support::*;

#[test]
fn each_kind_of_key_gets_a_workload_certificate() {
    let (authority, root) = (authority(&ROOT), der(&ROOT.certificate));
    for algorithm in
        [&rcgen::PKCS_RSA_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384]
    {
        let key = KeyPair::generate_for(algorithm).unwrap();
        let chain = authority.issue(&csr_for(&key), &cart(), None).unwrap();
        assert_eq!(chain[1..], [ROOT.certificate.as_str()]);
        assert_eq!(names(&chain[0]), [CART]);

        let leaf = der(&chain[0]);
        let leaf = x509(&leaf);
        leaf.verify_signature(Some(x509(&root).public_key())).unwrap();
        assert_eq!(leaf.public_key().raw, key.subject_public_key_info());
        assert_eq!(leaf.subject().iter().count(), 0);
        assert!(leaf.subject_alternative_name().unwrap().unwrap().critical);
        let usage = leaf.key_usage().unwrap().unwrap().value;
        assert_eq!(usage.to_string(), "Digital Signature, Key Encipherment");
        let purposes = leaf.extended_key_usage().unwrap().unwrap().value;
        assert!(purposes.server_auth && purposes.client_auth);
    }
}

#[test]
fn a_request_gives_nothing_but_its_key() {
    let mut greedy = CertificateParams::new(["istiod.istio-system.svc".to_owned()]).unwrap();
    let vault = "spiffe://cluster.local/ns/bank/sa/vault";
    greedy.subject_alt_names.push(SanType::URI(vault.try_into().unwrap()));
    greedy.distinguished_name.push(DnType::CommonName, "admin");
    greedy.distinguished_name.push(DnType::OrganizationName, "system:masters");
    greedy.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let csr = greedy.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();

    let chain = authority(&ROOT).issue(&csr, &cart(), None).unwrap();
    assert_eq!(names(&chain[0]), [CART]);
    let leaf = der(&chain[0]);
    assert!(!x509(&leaf).is_ca());
    assert_eq!(x509(&leaf).subject().to_string(), format!("CN={CART}"));
}

#[test]
fn one_request_signed_twice_has_two_serial_numbers() {
    let (authority, csr) = (authority(&ROOT), csr());
    let serial = || x509(&der(&authority.issue(&csr, &cart(), None).unwrap()[0])).serial.clone();
    assert_ne!(serial(), serial());
}

#[test]
fn bad_requests_are_refused() {
    let edited = |edit: fn(&mut Vec<u8>)| {
        let mut request = pem::parse(csr()).unwrap().into_contents();
        edit(&mut request);
        pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", request))
    };
    let authority = authority(&ROOT);
    for (request, expected) in [
        (String::new(), csr::Error::Unreadable),
        (ROOT.certificate.clone(), csr::Error::Unreadable),
        (edited(|der| der.truncate(40)), csr::Error::Unreadable),
        (edited(|der| der.push(0)), csr::Error::Unreadable),
        (edited(|der| *der.last_mut().unwrap() ^= 1), csr::Error::BadSignature),
        (include_str!("rsa-1024.csr").to_owned(), csr::Error::UnsupportedKey),
        (csr() + &"\n".repeat(20_000), csr::Error::TooLong),
    ] {
        let result = authority.issue(&request, &cart(), None);
        assert!(matches!(&result, Err(Error::Csr(error)) if *error == expected), "{result:?}");
    }
    assert!(matches!(authority.issue(&csr(), &[], None), Err(Error::Nameless)));
}

#[test]
fn a_lifetime_is_granted_or_refused_but_not_clamped() {
    let authority = authority(&ROOT);
    let granted =
        |lifetime| authority.issue(&csr(), &cart(), lifetime).map(|chain| minutes(&chain[0]));
    let max = HOUR * 24 * 90;
    assert_eq!(granted(None).unwrap(), 24 * 60);
    assert_eq!(granted(Some(HOUR)).unwrap(), 60);
    assert_eq!(granted(Some(max)).unwrap(), 90 * 24 * 60);
    for too_long in [max + Duration::from_secs(1), Duration::MAX] {
        assert!(matches!(granted(Some(too_long)), Err(Error::LifetimeTooLong { .. })));
    }
}

#[test]
fn a_certificate_ends_with_its_signer() {
    let root = custom_root(|params| params.not_after = OffsetDateTime::now_utc() + HOUR);
    let chain = authority(&root).issue(&csr(), &cart(), None).unwrap();
    let expiry = |pem| x509(&der(pem)).validity().not_after;
    assert_eq!(expiry(&chain[0]), expiry(&root.certificate));
}

#[test]
fn an_expired_root_signs_nothing() {
    let root = custom_root(|params| params.not_after = OffsetDateTime::now_utc() - HOUR);
    assert!(matches!(authority(&root).issue(&csr(), &cart(), None), Err(Error::SignerExpired(_))));
}
