//! Whether Envoy can verify with a JSON Web Key. It rejects a listener that has a set without one,
//! so a key that only looks right would hold back every later policy.

use aws_lc_rs::signature::{self, ParsedPublicKey};
use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &URL_SAFE,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub(super) fn is_usable(key: &Value) -> bool {
    let bytes = |member: &str| {
        key[member].as_str().and_then(|text| BASE64.decode(text).ok()).unwrap_or_default()
    };
    let (algorithm, curve) = (key["alg"].as_str(), key["crv"].as_str());
    match key["kty"].as_str() {
        Some("RSA") => {
            algorithm.is_none_or(|name| name.starts_with("RS") || name.starts_with("PS"))
                && is_rsa_key(significant(&bytes("n")), significant(&bytes("e")))
        }
        Some("EC") => is_on_curve(algorithm, curve, [&bytes("x"), &bytes("y")]),
        Some("OKP") => {
            matches!((algorithm, curve), (None | Some("EdDSA"), Some("Ed25519")))
                && bytes("x").len() == 32
        }
        Some("oct") => {
            matches!(algorithm, None | Some("HS256" | "HS384" | "HS512")) && !bytes("k").is_empty()
        }
        _ => false,
    }
}

pub(super) fn significant(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|&&byte| byte == 0).count()..]
}

fn is_rsa_key(modulus: &[u8], exponent: &[u8]) -> bool {
    let is_odd = |number: &[u8]| number.last().is_some_and(|last| last % 2 == 1);
    (64..=2048).contains(&modulus.len())
        && is_odd(modulus)
        && exponent.len() <= 4
        && is_odd(exponent)
        && exponent != [1]
}

fn is_on_curve(algorithm: Option<&str>, curve: Option<&str>, coordinates: [&[u8]; 2]) -> bool {
    let curves = [
        ("ES256", "P-256", 32, &signature::ECDSA_P256_SHA256_FIXED),
        ("ES384", "P-384", 48, &signature::ECDSA_P384_SHA384_FIXED),
        ("ES512", "P-521", 66, &signature::ECDSA_P521_SHA512_FIXED),
    ];
    let named = curves.into_iter().find(|&(its_algorithm, name, ..)| {
        algorithm.is_none_or(|algorithm| algorithm == its_algorithm)
            && curve.is_none_or(|curve| curve == name)
    });
    let Some((.., width, verification)) = named else { return false };
    let mut uncompressed = vec![4];
    for coordinate in coordinates.map(significant) {
        uncompressed.extend(std::iter::repeat_n(0, usize::saturating_sub(width, coordinate.len())));
        uncompressed.extend(coordinate);
    }
    ParsedPublicKey::new(verification, uncompressed).is_ok()
}
