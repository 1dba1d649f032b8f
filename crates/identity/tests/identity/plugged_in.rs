use std::io;

use http::HeaderMap;
use mizzen_identity::material::Error;
use mizzen_identity::{PeerCertificate, Signer, SignerPem};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, KeyUsagePurpose, RevokedCertParams, SerialNumber,
};
use rustls::{ClientConfig, RootCertStore};

use crate::support::*;
use crate::tls::handshake_with;

type Ca = CertifiedIssuer<'static, KeyPair>;

/// Its name is its serial number too.
fn ca(name: &str, parent: Option<&Ca>) -> Ca {
    edited_ca(name, parent, |_| ())
}

fn edited_ca(name: &str, parent: Option<&Ca>, edit: impl FnOnce(&mut CertificateParams)) -> Ca {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(SerialNumber::from_slice(name.as_bytes()));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    edit(&mut params);
    let key = KeyPair::generate().unwrap();
    match parent {
        Some(parent) => Ca::signed_by(params, key, parent).unwrap(),
        None => Ca::self_signed(params, key).unwrap(),
    }
}

fn crl(issuer: &Ca, revoked: &[&str]) -> String {
    let this_update = rcgen::date_time_ymd(2025, 1, 1);
    let revoke = |name: &&str| RevokedCertParams {
        serial_number: SerialNumber::from_slice(name.as_bytes()),
        revocation_time: this_update,
        reason_code: None,
        invalidity_date: None,
    };
    let params = CertificateRevocationListParams {
        this_update,
        next_update: rcgen::date_time_ymd(2125, 1, 1),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: revoked.iter().map(revoke).collect(),
        key_identifier_method: KeyIdMethod::Sha256,
    };
    params.signed_by(issuer).unwrap().pem().unwrap()
}

fn joined(all: &[&Ca]) -> String {
    all.iter().map(|ca| ca.pem()).collect()
}

fn signer(ca: &Ca, chain: &[&Ca], roots: &[&Ca], crl: &str) -> Result<Signer, Error> {
    Signer::from_pem(SignerPem {
        certificate: ca.pem().as_bytes(),
        key: ca.key().serialize_pem().as_bytes(),
        chain: joined(chain).as_bytes(),
        roots: joined(roots).as_bytes(),
        crl: crl.as_bytes(),
    })
}

/// Connects to `server` with a certificate from `issuer`, trusting `root` alone.
async fn connect(server: Signer, issuer: Signer, root: &Ca) -> io::Result<Option<PeerCertificate>> {
    let key = KeyPair::generate().unwrap();
    let mut chain = authority_of(issuer).issue(&csr_for(&key), &cart(), None).unwrap();
    chain.pop();
    let mut roots = RootCertStore::empty();
    roots.add(root.der().clone()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let mut client = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_client_auth_cert(chain.iter().map(|pem| der(pem)).collect(), key.into())
        .unwrap();
    client.alpn_protocols = vec![b"h2".to_vec()];
    handshake_with(server_config(server, &["localhost"]).unwrap(), client, "localhost").await
}

#[tokio::test]
async fn each_intermediate_is_one_element_and_all_roots_are_the_last() {
    let (other, root) = (ca("other", None), ca("root", None));
    let upper = ca("upper", Some(&root));
    let lower = ca("lower", Some(&upper));
    for chain in [&[&lower, &upper, &root][..], &[&upper]] {
        let signer = || signer(&lower, chain, &[&other, &root], "").unwrap();
        let issued = authority_of(signer()).issue(&csr(), &cart(), None).unwrap();
        assert_eq!(issued[1..], [lower.pem(), upper.pem(), joined(&[&other, &root])]);
        assert!(connect(signer(), signer(), &root).await.unwrap().is_some());
    }
}

#[test]
fn a_chain_that_misses_its_roots_is_refused() {
    let (root, namesake) = (ca("root", None), ca("root", None));
    let upper = ca("upper", Some(&root));
    let lower = ca("lower", Some(&upper));
    assert!(matches!(signer(&lower, &[], &[&root], ""), Err(Error::BrokenChain)));
    assert!(matches!(signer(&lower, &[&upper, &root], &[&namesake], ""), Err(Error::BrokenChain)));
    assert!(matches!(signer(&lower, &[&upper], &[], ""), Err(Error::UnreadableRoots)));

    let ours = signer(&lower, &[&upper], &[&root], "").unwrap();
    assert!(ours.is_trusted_by(signer(&namesake, &[], &[&namesake, &root], "").unwrap().trust()));
    assert!(!ours.is_trusted_by(signer(&namesake, &[], &[&namesake], "").unwrap().trust()));
}

#[test]
fn windows_files_read_as_clean_ones() {
    let root = ca("root", None);
    let windows = |pem: String| format!("\u{feff}{}", pem.replace('\n', "\r\n")).into_bytes();
    let read = Signer::from_root(&windows(root.pem()), &windows(root.key().serialize_pem()));
    assert_eq!(read.unwrap(), signer(&root, &[], &[&root], "").unwrap());
}

#[tokio::test]
async fn a_revocation_list_covers_the_chain_and_shuts_out_what_it_names() {
    let root = ca("root", None);
    let [ours, good, stolen] = ["ours", "good", "stolen"].map(|name| ca(name, Some(&root)));
    let with = |lists: &str| signer(&ours, &[], &[&root], lists);
    assert!(matches!(with("not a list"), Err(Error::UnreadableCrl)));
    assert!(matches!(with(&crl(&root, &[])), Err(Error::IncompleteCrl(name)) if name == "CN=ours"));

    let lists = crl(&root, &["stolen"]) + &crl(&ours, &[]);
    assert_eq!(with(&lists).unwrap().trust().crl(), lists);
    let from =
        |issuer| connect(with(&lists).unwrap(), signer(issuer, &[], &[&root], "").unwrap(), &root);
    assert!(from(&good).await.unwrap().is_some());
    let error = from(&stolen).await.unwrap_err();
    assert!(error.to_string().contains("Revoked"), "{error}");
}

#[test]
fn a_list_from_an_authority_that_may_not_sign_one_is_refused() {
    let root = ca("root", None);
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "root");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::from_pem(&root.key().serialize_pem()).unwrap();
    let limited = Ca::self_signed(params, key).unwrap();
    assert!(signer(&limited, &[], &[&limited], "").is_ok());
    let refusal = signer(&limited, &[], &[&limited], &crl(&root, &[]));
    assert!(matches!(refusal, Err(Error::MayNotRevoke(name)) if name == "CN=root"));
}

#[tokio::test]
async fn each_key_of_a_renewed_intermediate_goes_by_its_own_list() {
    let root = ca("root", None);
    let [old, new] = ["ours"; 2].map(|name| ca(name, Some(&root)));
    let [under_old, under_new] = [&old, &new].map(|parent| ca("lower", Some(parent)));
    for (revoked_by_old, revoked_by_new) in [(&[][..], &["lower"][..]), (&["lower"], &[])] {
        let lists = crl(&root, &[]) + &crl(&new, revoked_by_new) + &crl(&old, revoked_by_old);
        let from = |issuer, parent| {
            let caller = signer(issuer, &[parent], &[&root], "").unwrap();
            connect(signer(&new, &[], &[&root], &lists).unwrap(), caller, &root)
        };
        assert_eq!(from(&under_old, &old).await.is_ok(), revoked_by_old.is_empty());
        assert_eq!(from(&under_new, &new).await.is_ok(), revoked_by_new.is_empty());
    }
}

#[tokio::test]
async fn an_intermediate_may_have_the_name_of_its_issuer() {
    let root = ca("mesh", None);
    let upper = ca("mesh", Some(&root));
    let lower = ca("mesh", Some(&upper));
    let signer = || signer(&lower, &[&upper, &root], &[&root], "").unwrap();
    let issued = authority_of(signer()).issue(&csr(), &cart(), None).unwrap();
    assert_eq!(issued[1..], [lower.pem(), upper.pem(), root.pem()]);
    assert!(connect(signer(), signer(), &root).await.unwrap().is_some());
}

#[test]
fn the_dates_of_the_whole_path_count_and_a_renewal_outranks_its_expired_copy() {
    let (past, future) = (rcgen::date_time_ymd(2020, 1, 1), rcgen::date_time_ymd(2125, 1, 1));
    let expired = edited_ca("root", None, |params| params.not_after = past);
    let ours = ca("ours", Some(&expired));
    assert!(signer(&ours, &[], &[&expired], "").unwrap().has_expired());

    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "root");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::from_pem(&expired.key().serialize_pem()).unwrap();
    let renewed = Ca::self_signed(params, key).unwrap();
    let sound = signer(&ours, &[], &[&expired, &renewed], "").unwrap();
    assert_eq!((sound.has_expired(), sound.starts_in()), (false, None));

    let early = edited_ca("early", Some(&renewed), |params| params.not_before = future);
    let under_early = signer(&ca("ours", Some(&early)), &[&early], &[&renewed], "").unwrap();
    assert!(under_early.starts_in().unwrap() > HOUR);
}

#[tokio::test]
async fn a_certificate_of_another_trust_domain_is_no_credential() {
    let leaf = der(&authority(&ROOT).issue(&csr(), &cart(), None).unwrap()[0]);
    let (local, headers) = (Local::new(), HeaderMap::new());
    assert!(local.authenticator.authenticate(&headers, Some(&leaf)).await.is_ok());
    local.trust_domain.send_replace("example.org".into());
    assert!(local.authenticator.authenticate(&headers, Some(&leaf)).await.is_err());
}
