//! Just enough of PEM and DER to tell whether a key is that of a certificate.
//!
//! rustls would refuse the version 1 certificates that `openssl x509 -req` makes, and Envoy takes.

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_P521_SHA512_ASN1_SIGNING,
    EcdsaKeyPair, Ed25519KeyPair, KeyPair,
};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

const INTEGER: u8 = 0x02;
const BIT_STRING: u8 = 0x03;
const OCTET_STRING: u8 = 0x04;
const SEQUENCE: u8 = 0x30;
const EXPLICIT_VERSION: u8 = 0xa0;
const FEWEST_RSA_BYTES: usize = 2048 / 8;

#[derive(PartialEq)]
pub(super) enum Strength {
    Enough,
    TooShort,
}

pub(super) fn has_certificate(pem: &[u8]) -> bool {
    blocks(pem, "CERTIFICATE").iter().any(|certificate| public_key(certificate).is_some())
}

pub(super) fn check_pair(chain: &[u8], key: &[u8]) -> Result<Strength, &'static str> {
    const MISMATCH: &str = "its private key is not that of its certificate";
    let (chain, keys) = (blocks(chain, "CERTIFICATE"), blocks(key, "PRIVATE KEY"));
    let public = chain.first().and_then(|leaf| public_key(leaf));
    let public = public.ok_or("its certificate is not X.509 in PEM")?;
    let key = keys.first().ok_or("its private key is not in PEM")?;
    if let Some(modulus) = rsa_modulus(key) {
        let certified = fields(public).and_then(|fields| fields.first().copied());
        let bytes = modulus.iter().skip_while(|&&byte| byte == 0).count();
        let strength = if bytes < FEWEST_RSA_BYTES { Strength::TooShort } else { Strength::Enough };
        return (certified == Some((INTEGER, modulus))).then_some(strength).ok_or(MISMATCH);
    }
    let point =
        curve_point(key).ok_or("its private key is encrypted, damaged or of a rare type")?;
    (point == public).then_some(Strength::Enough).ok_or(MISMATCH)
}

/// The contents of the blocks whose label ends in `label`.
fn blocks(pem: &[u8], label: &str) -> Vec<Vec<u8>> {
    let decode = |block: &str| {
        let (own_label, rest) = block.split_once("-----")?;
        let (body, _) = rest.split_once("-----END ").filter(|_| own_label.ends_with(label))?;
        BASE64_STANDARD.decode(String::from_iter(body.split_ascii_whitespace())).ok()
    };
    String::from_utf8_lossy(pem).split("-----BEGIN ").skip(1).filter_map(decode).collect()
}

fn public_key(certificate: &[u8]) -> Option<&[u8]> {
    let [(SEQUENCE, signed), _, _] = fields(certificate)?[..] else { return None };
    let signed = elements(signed)?;
    let mut signed = signed.into_iter().skip_while(|(tag, _)| *tag == EXPLICIT_VERSION);
    // After the serial number, algorithm, issuer, validity and subject.
    match elements(signed.nth(5)?.1)?[..] {
        [(SEQUENCE, _), (BIT_STRING, bits)] => bits.get(1..),
        _ => None,
    }
}

/// Of a key in PKCS #1, bare or within PKCS #8.
fn rsa_modulus(key: &[u8]) -> Option<&[u8]> {
    let bare = match fields(key)?[..] {
        [(INTEGER, _), (SEQUENCE, _), (OCTET_STRING, inner), ..] => inner,
        _ => key,
    };
    match fields(bare)?[..] {
        [(INTEGER, _), (INTEGER, modulus), _, _, _, _, _, _, _, ..] => Some(modulus),
        _ => None,
    }
}

fn curve_point(key: &[u8]) -> Option<Vec<u8>> {
    let curves = [
        &ECDSA_P256_SHA256_ASN1_SIGNING,
        &ECDSA_P384_SHA384_ASN1_SIGNING,
        &ECDSA_P521_SHA512_ASN1_SIGNING,
    ];
    match curves.into_iter().find_map(|curve| EcdsaKeyPair::from_private_key_der(curve, key).ok()) {
        Some(pair) => Some(pair.public_key().as_ref().into()),
        None => {
            Some(Ed25519KeyPair::from_pkcs8_maybe_unchecked(key).ok()?.public_key().as_ref().into())
        }
    }
}

/// The elements of the one sequence that `der` is.
fn fields(der: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let [(SEQUENCE, content)] = elements(der)?[..] else { return None };
    elements(content)
}

/// Each with its tag and its content.
fn elements(mut der: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut found = Vec::new();
    while let [tag, first, rest @ ..] = der {
        let (length, rest) = match *first {
            short @ ..=0x7f => (usize::from(short), rest),
            long @ 0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(usize::from(long - 0x80))?;
                (digits.iter().fold(0, |length, &digit| length << 8 | usize::from(digit)), rest)
            }
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(length)?;
        found.push((*tag, content));
        der = rest;
    }
    der.is_empty().then_some(found)
}
