//! An issuer of JSON Web Tokens.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use mizzen_testbed::Host;
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256};
use serde_json::json;

use super::web;

const PORT: u16 = 8000;

pub(super) struct Issuer {
    pub(super) name: &'static str,
    key: KeyPair,
}

impl Issuer {
    pub(super) fn new(name: &'static str) -> Result<Self> {
        Ok(Self { name, key: KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)? })
    }

    pub(super) fn key_set(&self) -> String {
        // An uncompressed point is a tag and then both coordinates.
        let (x, y) = self.key.public_key_raw()[1..].split_at(32);
        let [x, y] = [x, y].map(|coordinate| BASE64_URL_SAFE_NO_PAD.encode(coordinate));
        json!({"keys": [{"kty": "EC", "crv": "P-256", "alg": "ES256", "x": x, "y": y}]}).to_string()
    }

    /// Serves the key set on `host`, and gives its URL.
    pub(super) fn publish(&self, host: &Host) -> Result<String> {
        let keys = Full::new(Bytes::from(self.key_set()));
        web::serve(host.listen(PORT)?, move |_| {
            std::future::ready(Ok(Response::new(keys.clone())))
        });
        Ok(format!("http://{}:{PORT}/keys", host.address))
    }

    /// An Authorization header for a member of `group`.
    pub(super) fn bearer(&self, group: &str) -> Result<String> {
        let claims = json!({"iss": self.name, "sub": "someone", "groups": [group]});
        Ok(format!("Bearer {}", self.sign(&claims)?))
    }

    pub(super) fn sign(&self, claims: &impl serde::Serialize) -> Result<String> {
        let key = EncodingKey::from_ec_der(&self.key.serialize_der());
        Ok(jsonwebtoken::encode(&Header::new(Algorithm::ES256), claims, &key)?)
    }
}
