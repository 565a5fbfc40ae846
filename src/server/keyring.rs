//! The tokens that are in force, and what the holder of one may do.

use std::sync::Arc;

use super::jwt::Claims;
use super::token::{Apps, Token};
use crate::service::Access;
use crate::system::lock::RwLock;
use crate::types::error::{Error, Result};
use crate::wire::Reach;

pub(super) struct Keyring {
    tokens: RwLock<Vec<Token>>,
    /// What everyone gets while there are none.
    anonymous: Arc<Grant>,
}

impl Keyring {
    pub fn new(tokens: Vec<Token>) -> Self {
        let anonymous = Grant::new(None, "anonymous".to_owned(), Apps::All, Access::Write);
        Self { tokens: RwLock::new(tokens), anonymous: anonymous.into() }
    }

    pub fn replace(&self, tokens: Vec<Token>) -> Result<()> {
        if tokens.is_empty() {
            return Err(Error::invalid("with no tokens, anyone would be let in"));
        }
        Token::check_all(&tokens).map(|()| *self.tokens.write() = tokens)
    }

    /// The grant for a request's `authorization` header.
    pub fn find(&self, header: Option<&[u8]>) -> Result<Arc<Grant>> {
        if self.is_empty() {
            return Ok(Arc::clone(&self.anonymous));
        }
        let (_, secret) = header
            .and_then(|header| header.split_at_checked("bearer ".len()))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
            .ok_or_else(|| denied("this server needs a bearer token; give one as `token`, or to the command line as LONGLOG_TOKEN"))?;
        // Hashes compare in constant time, whatever the secrets' lengths.
        let shown = Some(blake3::hash(secret.trim_ascii()));
        self.bearer(|grant| grant.hash == shown).map_or_else(|| self.user(secret.trim_ascii()), Ok)
    }

    /// The grant whose [pass](Grant::pass) this is.
    pub fn find_by_pass(&self, pass: &str) -> Option<Arc<Grant>> {
        match blake3::Hash::from_hex(pass) {
            Ok(shown) => self.bearer(|grant| grant.derived_pass() == Some(shown)),
            Err(_) => self.user(pass.as_bytes()).ok(),
        }
    }

    /// Every one is compared. A key that signs is no token itself.
    fn bearer(&self, is_it: impl Fn(&Grant) -> bool) -> Option<Arc<Grant>> {
        let tokens = self.tokens.read();
        let grants = tokens.iter().filter(|it| it.verifier.is_none()).map(|it| &it.grant);
        grants.fold(None, |found, grant| if is_it(grant) { Some(grant) } else { found }).cloned()
    }

    fn user(&self, jwt: &[u8]) -> Result<Arc<Grant>> {
        let tokens = self.tokens.read();
        let signed =
            tokens.iter().find_map(|it| Some((it.verifier.as_ref()?.read(jwt)?, &it.grant)));
        let (claims, signer) =
            signed.ok_or_else(|| denied("the server does not know this token"))?;
        let claims = claims?;
        signer.check(&Reach::App(claims.app.clone()), Access::Read)?;
        let (apps, access) = (Apps::named([&claims.app]), claims.access.min(signer.access));
        let jwt = String::from_utf8_lossy(jwt).into_owned();
        let user = Some(User { claims, jwt, signer: Arc::clone(signer) });
        Ok(Arc::new(Grant { user, ..Grant::new(signer.hash, signer.name.clone(), apps, access) }))
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.read().is_empty()
    }

    /// Whether its holder would get the same grant now.
    pub fn still_has(&self, grant: &Grant) -> bool {
        match &grant.user {
            Some(user) => !user.claims.has_expired() && self.still_has(&user.signer),
            None => {
                let tokens = self.tokens.read();
                tokens.is_empty() || tokens.iter().any(|token| *token.grant == *grant)
            }
        }
    }
}

/// What one caller may do.
#[derive(Debug, PartialEq)]
pub(super) struct Grant {
    /// Of the secret that it takes.
    pub hash: Option<blake3::Hash>,
    pub name: String,
    pub apps: Apps,
    access: Access,
    user: Option<User>,
}

#[derive(Debug, PartialEq)]
struct User {
    claims: Claims,
    jwt: String,
    signer: Arc<Grant>,
}

impl Grant {
    pub fn new(hash: Option<blake3::Hash>, name: String, apps: Apps, access: Access) -> Self {
        Self { hash, name, apps, access, user: None }
    }

    pub fn is_anonymous(&self) -> bool {
        self.hash.is_none()
    }

    /// The one user that it is for, unless it is for all.
    pub fn user(&self) -> Option<&str> {
        self.user.as_ref().map(|user| &*user.claims.user)
    }

    /// What a browser keeps. For a token that never expires, it opens the inspector's pages and no call.
    pub fn pass(&self) -> Option<String> {
        let own = self.user.as_ref().map(|user| user.jwt.clone());
        own.or_else(|| Some(self.derived_pass()?.to_string()))
    }

    fn derived_pass(&self) -> Option<blake3::Hash> {
        Some(blake3::derive_key("longlog inspector pass", self.hash?.as_bytes()).into())
    }

    fn covers(&self, app: &str) -> bool {
        match &self.apps {
            Apps::All => true,
            Apps::Named(names) => names.contains(app),
        }
    }

    pub fn check(&self, reach: &Reach, access: Access) -> Result<()> {
        let fault = match reach {
            Reach::App(app) | Reach::User { app, .. } if !self.covers(app) => {
                format!("is not for the app {app:?}")
            }
            Reach::AllApps if self.apps != Apps::All => {
                "is not for all apps, as this call needs".to_owned()
            }
            _ if access > self.access => "may only read".to_owned(),
            Reach::User { user, .. } => return self.check_user(Some(user)),
            _ => return Ok(()),
        };
        Err(denied(format!("the token {:?} {fault}", self.name)))
    }

    /// `None` stands for all of an app's users.
    pub fn check_user(&self, user: Option<&str>) -> Result<()> {
        match self.user() {
            Some(own) if Some(own) != user => {
                Err(denied(format!("the token is only for the user {own:?}")))
            }
            _ => Ok(()),
        }
    }
}

fn denied(reason: impl Into<String>) -> Error {
    Error::Denied { reason: reason.into() }
}
