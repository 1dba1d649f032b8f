use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use mizzen_identity::material::Error;
use mizzen_identity::{RootPem, RootPolicy, Signer};
use rcgen::{DistinguishedName, DnType, DnValue, IsCa, KeyIdMethod, KeyUsagePurpose};
use x509_parser::der_parser::parse_der;
use x509_parser::extensions::ParsedExtension;

use crate::support::*;

fn with_key(root: &RootPem, label: &str, key: &[u8]) -> RootPem {
    RootPem { certificate: root.certificate.clone(), key: pem::encode(&pem::Pem::new(label, key)) }
}

#[test]
fn a_new_root_is_like_istiods() {
    let root = der(&ROOT.certificate);
    let root = x509(&root);
    assert_eq!(root.subject().to_string(), "O=cluster.local");
    assert_eq!(root.public_key().parsed().unwrap().key_size(), 2048);
    assert_eq!(minutes(&ROOT.certificate), 3650 * 24 * 60);
    assert!(root.is_ca());
    root.verify_signature(None).unwrap();
}

#[test]
fn pkcs1_and_sec1_keys_sign_too() {
    let pkcs8 = pem::parse(&ROOT.key).unwrap().into_contents();
    let (_, wrapper) = parse_der(&pkcs8).unwrap();
    let pkcs1 = with_key(&ROOT, "RSA PRIVATE KEY", wrapper[2].as_slice().unwrap());

    let curve_root = custom_root(|_| {});
    let pkcs8 = pem::parse(&curve_root.key).unwrap().into_contents();
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &pkcs8).unwrap();
    let sec1 =
        with_key(&curve_root, "EC PRIVATE KEY", key.private_key().as_der().unwrap().as_ref());

    for root in [pkcs1, sec1] {
        let chain = authority(&root).issue(&csr(), &cart(), None).unwrap();
        let (leaf, root) = (der(&chain[0]), der(&root.certificate));
        x509(&leaf).verify_signature(Some(x509(&root).public_key())).unwrap();
    }
}

/// Other programs encode names and derive key IDs differently from the library that we sign with.
#[test]
fn a_leaf_names_its_issuer_in_the_roots_own_bytes() {
    let root = custom_root(|params| {
        let name = DnValue::PrintableString("cluster.local".try_into().unwrap());
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, name);
        params.distinguished_name.push(DnType::CustomDnType(vec![2, 5, 4, 10]), "a second one");
        params.key_identifier_method = KeyIdMethod::PreSpecified(vec![7; 20]);
    });
    let chain = authority(&root).issue(&csr(), &cart(), None).unwrap();
    let (leaf, root) = (der(&chain[0]), der(&root.certificate));
    assert_eq!(x509(&leaf).issuer().as_raw(), x509(&root).subject().as_raw());
    let key_id = x509(&leaf).iter_extensions().find_map(|found| match found.parsed_extension() {
        ParsedExtension::AuthorityKeyIdentifier(id) => Some(id.key_identifier.as_ref()?.0.to_vec()),
        _ => None,
    });
    assert_eq!(key_id, Some(vec![7; 20]));
}

#[test]
fn all_roots_travel_together_and_the_key_stays_behind() {
    let other = custom_root(|_| {}).certificate;
    let file = format!("{}{}{other}", ROOT.certificate, ROOT.key);
    let root = RootPem { certificate: file.clone(), key: file };
    let chain = authority(&root).issue(&csr(), &cart(), None).unwrap();
    assert_eq!(chain[1..], [format!("{}{other}", ROOT.certificate)]);
}

#[test]
fn a_root_that_could_not_work_is_refused_when_loaded() {
    let stranger = custom_root(|_| {});
    let pair =
        |certificate: &str, key: &str| Signer::from_root(certificate.as_bytes(), key.as_bytes());
    assert!(matches!(pair(&ROOT.certificate, &stranger.key), Err(Error::KeyMismatch)));
    assert!(matches!(pair("", &ROOT.key), Err(Error::UnreadableCertificate)));
    assert!(matches!(pair(&ROOT.certificate, &ROOT.key[..200]), Err(Error::UnreadableKey)));

    let leaf = custom_root(|params| params.is_ca = IsCa::ExplicitNoCa);
    assert!(matches!(load(&leaf), Err(Error::NotAnAuthority)));
    let crl_signer = custom_root(|params| params.key_usages = vec![KeyUsagePurpose::CrlSign]);
    assert!(matches!(load(&crl_signer), Err(Error::NotAnAuthority)));
}

#[test]
fn a_root_late_in_life_is_renewed_with_only_its_dates_and_serial_changed() {
    let living = |days_ago: i64, days_left: i64| {
        custom_root(|params| {
            let now = time::OffsetDateTime::now_utc();
            params.not_before = now - time::Duration::days(days_ago);
            params.not_after = now + time::Duration::days(days_left);
            params.key_identifier_method = KeyIdMethod::PreSpecified(vec![7; 20]);
        })
    };
    let renew = |root: &RootPem| {
        RootPolicy::default().renew(root.certificate.as_bytes(), root.key.as_bytes()).unwrap()
    };
    assert_eq!(renew(&living(79, 21)), None);
    for old in [living(81, 19), living(101, -1)] {
        let renewed = RootPem { certificate: renew(&old).unwrap(), key: old.key.clone() };
        assert_eq!(minutes(&renewed.certificate), 3650 * 24 * 60);
        assert_eq!(renew(&renewed), None);
        let (before, after) = (der(&old.certificate), der(&renewed.certificate));
        let (before, after) = (x509(&before), x509(&after));
        after.verify_signature(Some(before.public_key())).unwrap();
        assert_eq!(after.public_key().raw, before.public_key().raw);
        assert_eq!(after.subject().as_raw(), before.subject().as_raw());
        assert_eq!(after.extensions(), before.extensions());
        assert_ne!(after.serial, before.serial);
    }
}

#[test]
fn debug_output_and_errors_hold_no_key() {
    let on_one_line =
        RootPem { certificate: ROOT.certificate.clone(), key: ROOT.key.replace('\n', " ") };
    let error = load(&on_one_line).unwrap_err();
    let tls = server_config(load(&ROOT).unwrap(), &["localhost"]).unwrap();
    let local = Local::new();
    let printed = format!("{error} {error:?} {:?} {tls:?} {:?}", *ROOT, local.authenticator);

    let key = pem::parse(&ROOT.key).unwrap().into_contents();
    let secret = &key[key.len() - 8..];
    let hex: String = secret.iter().map(|byte| format!("{byte:02x}")).collect();
    assert!(!printed.contains(&hex));
    assert!(!printed.contains(format!("{secret:?}").trim_matches(['[', ']'])));
    assert!(ROOT.key.lines().filter(|line| line.len() == 64).all(|line| !printed.contains(line)));
    assert!(printed.contains("LocalTokens { .. }"));
}
