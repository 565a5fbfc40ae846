//! The tokens that an app's backend signs for its users.

use std::fmt;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;

use crate::service::Access;
use crate::types::error::{Error, Result};

/// As long as the hash of HS256.
const SECRET_MIN_BYTES: usize = 32;
/// A later time was given in milliseconds, and would make a token last for ever.
const EXPIRY_MAX: f64 = 1e11;
/// A token need not name its audience. If it does, this must be among them.
const AUDIENCE: &str = "longlog";

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Claims {
    pub app: String,
    #[serde(rename = "sub")]
    pub user: String,
    pub access: Access,
    /// In seconds since 1970.
    exp: f64,
}

impl Claims {
    pub fn has_expired(&self) -> bool {
        jiff::Timestamp::now().as_duration().as_secs_f64() >= self.exp
    }
}

/// A key, which decides the algorithms. A token's own word on those is never taken.
#[derive(Clone)]
pub(super) struct Verifier {
    key: DecodingKey,
    algorithms: &'static [Algorithm],
}

impl Verifier {
    pub fn of_secret(secret: &str) -> Result<Self, String> {
        use Algorithm::{HS256, HS384, HS512};
        // Whoever knows a public key could sign with it as a secret.
        if secret.len() < SECRET_MIN_BYTES || secret.contains("-----BEGIN") {
            return Err(format!("must be {SECRET_MIN_BYTES} or more random characters"));
        }
        let key = DecodingKey::from_secret(secret.as_bytes()).map_err(|it| it.to_string())?;
        Ok(Self { key, algorithms: &[HS256, HS384, HS512] })
    }

    pub fn of_public_key(pem: &str) -> Result<Self, String> {
        use Algorithm::{ES256, ES384, EdDSA, PS256, PS384, PS512, RS256, RS384, RS512};
        if pem.contains("PRIVATE") {
            return Err("is a private key; `openssl pkey -pubout` prints its public key".to_owned());
        }
        let (pem, with) = (pem.as_bytes(), |algorithms| move |key| Self { key, algorithms });
        let for_rsa = &[RS256, RS384, RS512, PS256, PS384, PS512][..];
        (DecodingKey::from_rsa_pem(pem).map(with(for_rsa)))
            .or_else(|_| DecodingKey::from_ec_pem(pem).map(with(&[ES256, ES384])))
            .or_else(|_| DecodingKey::from_ed_pem(pem).map(with(&[EdDSA])))
            .map_err(|_| "must be a public key in PEM, for RSA, ECDSA or Ed25519".to_owned())
    }

    /// `None` unless it has signed the token.
    pub fn read(&self, token: &[u8]) -> Option<Result<Claims>> {
        let mut rules = Validation::new(self.algorithms[0]);
        rules.algorithms = self.algorithms.to_vec();
        rules.set_audience(&[AUDIENCE]);
        rules.set_required_spec_claims::<&str>(&[]);
        // The leeway is for a signer whose clock is ahead. The end of a token gets none.
        (rules.validate_nbf, rules.validate_exp) = (true, false);
        let fault = match jsonwebtoken::decode::<serde_json::Value>(token, &self.key, &rules) {
            Ok(signed) => match serde_json::from_value::<Claims>(signed.claims) {
                Ok(claims) if claims.has_expired() => "has expired".to_owned(),
                Ok(claims) if claims.exp > EXPIRY_MAX => {
                    "has an exp that is not in seconds".to_owned()
                }
                Ok(claims) if claims.user.is_empty() => "has an empty sub".to_owned(),
                Ok(claims) => return Some(Ok(claims)),
                Err(error) => format!("needs the claims app, sub, access and exp: {error}"),
            },
            Err(error) => match error.kind() {
                ErrorKind::InvalidAudience => format!("is not for the audience {AUDIENCE:?}"),
                ErrorKind::ImmatureSignature => "is not valid yet".to_owned(),
                _ => return None,
            },
        };
        Some(Err(Error::Denied { reason: format!("the user's token {fault}") }))
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}
