//! Bearer tokens, and what each allows.

use std::collections::{BTreeSet, HashSet};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;

use super::jwt::Verifier;
use super::keyring::Grant;
use crate::service::Access;
use crate::types::error::{Error, Result};
use crate::wire::read_pem;

const SECRET_MIN_CHARS: usize = 16;

/// The apps that a token is for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Apps {
    /// Every app, and the calls that concern the whole store.
    All,
    /// Only these.
    Named(BTreeSet<String>),
}

impl Apps {
    /// Only these apps.
    pub fn named(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::Named(names.into_iter().map(Into::into).collect())
    }
}

/// A secret that clients show, or a key that signs users' tokens, and what it allows at most.
#[derive(Clone, Debug)]
pub struct Token {
    pub(super) grant: Arc<Grant>,
    pub(super) verifier: Option<Verifier>,
}

impl Token {
    /// The name stands for the token in logs and messages.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless the secret is 16 or more visible ASCII characters.
    pub fn new(name: impl Into<String>, secret: &str, apps: Apps, access: Access) -> Result<Self> {
        let name = name.into();
        if secret.len() < SECRET_MIN_CHARS || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::invalid(format!(
                "the token {name:?} must be {SECRET_MIN_CHARS} or more ASCII characters, without spaces"
            )));
        }
        let hash = Some(blake3::hash(secret.as_bytes()));
        Ok(Self { grant: Grant::new(hash, name, apps, access).into(), verifier: None })
    }

    /// Admits the JWTs that are signed with a secret. Each is for one user, with the claims `app`,
    /// `sub`, `access` and `exp`.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless the secret has 32 or more bytes.
    pub fn jwt_secret(
        name: impl Into<String>,
        secret: &str,
        apps: Apps,
        access: Access,
    ) -> Result<Self> {
        Self::signing(Verifier::of_secret, secret, Grant::new(None, name.into(), apps, access))
    }

    /// As [`Token::jwt_secret`], for a public key in PEM.
    ///
    /// # Errors
    /// [`Error::Invalid`] unless it is one for RSA, ECDSA or Ed25519.
    pub fn jwt_public_key(
        name: impl Into<String>,
        pem: &str,
        apps: Apps,
        access: Access,
    ) -> Result<Self> {
        Self::signing(Verifier::of_public_key, pem, Grant::new(None, name.into(), apps, access))
    }

    fn signing(
        read: fn(&str) -> Result<Verifier, String>,
        key: &str,
        mut grant: Grant,
    ) -> Result<Self> {
        let verifier = read(key)
            .map_err(|why| Error::invalid(format!("the key of {:?} {why}", grant.name)))?;
        grant.hash = Some(blake3::hash(key.as_bytes()));
        Ok(Self { grant: grant.into(), verifier: Some(verifier) })
    }

    /// Reads a JSON array of `{"name", "token", "apps", "access"}`, in which `apps` is a list of
    /// names or `"*"`, and `access` is `"read"` or `"write"`. In place of `token` may stand
    /// `jwt_secret`, or `jwt_public_key` with a path from the file's folder.
    ///
    /// # Errors
    /// [`Error::Invalid`] says what is wrong with the file, and repeats no secret.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let in_file = |reason: String| Error::invalid(format!("the tokens in {path:?}: {reason}"));
        let file = std::fs::File::open(path).map_err(|error| in_file(error.to_string()))?;
        let entries: Vec<FileEntry> =
            serde_json::from_reader(BufReader::new(DecodeReaderBytes::new(file)))
                .map_err(|error| in_file(without_values(&error)))?;
        if entries.is_empty() {
            return Err(in_file("there are none, which would let anyone in".to_owned()));
        }
        entries
            .into_iter()
            .map(|entry| entry.into_token(path).map_err(|error| in_file(error.to_string())))
            .collect()
    }

    pub(super) fn check_all(tokens: &[Self]) -> Result<()> {
        let mut seen = HashSet::new();
        match tokens.iter().find(|token| !seen.insert(token.grant.hash)) {
            Some(token) => Err(Error::invalid(format!(
                "the token {:?} has another's secret",
                token.grant.name
            ))),
            None => Ok(()),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileEntry {
    name: String,
    token: Option<String>,
    jwt_secret: Option<String>,
    jwt_public_key: Option<PathBuf>,
    apps: FileApps,
    access: Access,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum FileApps {
    Word(String),
    List(BTreeSet<String>),
}

impl FileEntry {
    fn into_token(self, file: &Path) -> Result<Token> {
        let apps = match self.apps {
            FileApps::Word(word) if word == "*" => Apps::All,
            FileApps::List(names) if !names.is_empty() && !names.contains("*") => {
                Apps::Named(names)
            }
            _ => {
                let name = self.name;
                return Err(Error::invalid(format!(
                    r#"the apps of {name:?} must be a list of names, or "*" without brackets"#
                )));
            }
        };
        let Self { name, access, .. } = self;
        match (self.token, self.jwt_secret, self.jwt_public_key) {
            (Some(secret), None, None) => Token::new(name, &secret, apps, access),
            (None, Some(secret), None) => Token::jwt_secret(name, &secret, apps, access),
            (None, None, Some(path)) => {
                let pem = read_pem(&file.parent().unwrap_or(file).join(path))?;
                Token::jwt_public_key(name, &pem, apps, access)
            }
            _ => Err(Error::invalid(format!(
                "{name:?} needs one of token, jwt_secret and jwt_public_key"
            ))),
        }
    }
}

/// serde quotes what it did not expect, and here that may be a secret.
fn without_values(error: &serde_json::Error) -> String {
    if !error.is_data() || error.to_string().starts_with("missing field") {
        return error.to_string();
    }
    format!(
        r#"line {} column {} does not fit [{{"name": …, "token" or "jwt_secret" or "jwt_public_key": …, "apps": […] or "*", "access": "read" or "write"}}]"#,
        error.line(),
        error.column()
    )
}
