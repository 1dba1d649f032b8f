//! Tokens for running with no cluster. Whoever can read the key can mint them.

use std::fmt;
use std::time::Duration;

use jsonwebtoken::errors::{ErrorKind, Result as JwtResult};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use mizzen_collections::Text;
use serde::{Deserialize, Serialize};

use super::{Bearer, Error};
use crate::identity::{Pod, ServiceAccount};

const ALGORITHM: Algorithm = Algorithm::HS256;

#[derive(Serialize, Deserialize)]
struct Claims {
    /// `NAMESPACE/ACCOUNT`.
    sub: String,
    exp: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<Text>,
}

/// Mints and verifies JWTs under the key of a [`crate::StateFolder`].
pub struct LocalTokens {
    key: [u8; Self::KEY_LENGTH],
}

impl LocalTokens {
    pub(crate) const KEY_LENGTH: usize = 32;

    pub(crate) fn new(key: [u8; Self::KEY_LENGTH]) -> Self {
        Self { key }
    }

    /// A bearer token for `account`. A proxy that serves a whole node needs one that names its pod.
    pub fn mint(
        &self,
        account: &ServiceAccount,
        pod: Option<&str>,
        lifetime: Duration,
    ) -> JwtResult<String> {
        let claims = Claims {
            sub: account.to_string(),
            exp: jsonwebtoken::get_current_timestamp().saturating_add(lifetime.as_secs()),
            pod: pod.map(Text::from),
        };
        jsonwebtoken::encode(
            &Header::new(ALGORITHM),
            &claims,
            &EncodingKey::from_secret(&self.key)?,
        )
    }

    pub(super) fn verify(&self, token: &str) -> Result<Bearer, Error> {
        let claims = self.decode(token).map_err(|error| {
            // The library's own messages can quote the token.
            Error::BadToken(match error.kind() {
                ErrorKind::ExpiredSignature => "it has expired".into(),
                _ => "it was not minted from this state folder".into(),
            })
        })?;
        let pod = claims.pod.map(|name| Pod { name, uid: None });
        Ok(Bearer { account: claims.sub.parse()?, pod })
    }

    fn decode(&self, token: &str) -> JwtResult<Claims> {
        let mut validation = Validation::new(ALGORITHM);
        // One clock mints and verifies, so a token ends at the very second that it names.
        validation.leeway = 0;
        validation.reject_tokens_expiring_in_less_than = 1;
        Ok(jsonwebtoken::decode(token, &DecodingKey::from_secret(&self.key)?, &validation)?.claims)
    }
}

impl fmt::Debug for LocalTokens {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("LocalTokens").finish_non_exhaustive()
    }
}
