//! Keeps other sites out: a browser sends their requests here as readily as its user's.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, Uri};

use super::Shared;
use crate::types::error::{Error, Result};

/// This server, as one request reached it.
pub(super) struct Origin {
    pub host: Authority,
    pub is_secure: bool,
}

impl Origin {
    /// Refuses a request that another site made, or that came under another site's name.
    pub fn of(request: &Parts, shared: &Shared) -> Result<Self> {
        let host = host_of(request, shared)?;
        let header = |name: &str| request.headers.get(name).map(HeaderValue::as_bytes);
        let origin = header(ORIGIN.as_str());
        // A proxy in front may be the one that has TLS.
        let is_from = |scheme| origin == Some(format!("{scheme}://{host}").as_bytes());
        let is_link =
            request.method == Method::GET && header("sec-fetch-dest") == Some(b"document");
        let is_foreign = matches!(header("sec-fetch-site"), Some(b"cross-site" | b"same-site"));
        if (origin.is_some() && !is_from("http") && !is_from("https")) || (is_foreign && !is_link) {
            return denied("the request came from another site's page");
        }
        Ok(Self { is_secure: shared.config.tls.is_some() || is_from("https"), host })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.is_secure { "https" } else { "http" }, self.host)
    }
}

/// Refuses a call from any page whose origin is not allowed by name. A browser names the origin of
/// every POST, and no page of this server makes calls. So one that seems to come from the server's
/// own origin is from a site that has pointed its name here.
pub(super) fn check_call(request: &Parts, shared: &Shared) -> Result<()> {
    host_of(request, shared)?;
    match request.headers.get(ORIGIN) {
        Some(origin) if !shared.config.allowed_origins.iter().any(|it| it == origin) => {
            denied("a web page may call this server only if --allow-origin names its origin")
        }
        _ => Ok(()),
    }
}

/// Refuses what no browser would send as a page's origin, and so would never match.
pub(super) fn check_allowed(origin: &str) -> Result<()> {
    let written = |uri: Uri| {
        let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
        Some(format!("{}://{}{port}", uri.scheme()?, uri.host()?).to_ascii_lowercase())
    };
    if origin.contains('*') || origin.parse().ok().and_then(written).as_deref() != Some(origin) {
        return Err(Error::invalid(format!(
            "{origin:?} is no origin; write one as https://HOST or http://HOST:PORT, in lower case"
        )));
    }
    Ok(())
}

fn host_of(request: &Parts, shared: &Shared) -> Result<Authority> {
    let named = || Authority::try_from(request.headers.get(HOST)?.as_bytes()).ok();
    let Some(host) = request.uri.authority().cloned().or_else(named) else {
        return denied("the request names no host");
    };
    // Any site can point its own name at loopback. With tokens it gains nothing by that.
    if shared.config.is_local() && shared.keyring.is_empty() && !is_loopback(&host) {
        return denied(
            "without tokens, this server answers only as localhost or a loopback address",
        );
    }
    Ok(host)
}

fn denied<T>(reason: &str) -> Result<T> {
    Err(Error::Denied { reason: reason.to_owned() })
}

fn is_loopback(host: &Authority) -> bool {
    let name = host.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}
