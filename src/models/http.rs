//! The one HTTP client by which models are asked and fetched.

use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;
use ureq::http::{HeaderMap, StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::render::clip;
use crate::system::tls;
use crate::types::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const QUOTED_CHARS: usize = 300;

/// A client for one address, with the system's certificate authorities and proxies.
pub(super) fn agent(uri: &Uri, max_redirects: u32) -> ureq::Agent {
    let may_be_secure = uri.scheme_str() == Some("https") || max_redirects > 0;
    let roots = may_be_secure.then(|| rustls_native_certs::load_native_certs().certs);
    let roots = roots.iter().flatten().map(|root| Certificate::from_der(root).to_owned());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(tls::provider().into())
        .root_certs(RootCerts::from(roots));
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(max_redirects)
        .proxy(proxy_for(uri, |name| std::env::var(name).ok()))
        // A child of `fork()` that inherited a connection could read its sibling's answer.
        .max_idle_connections(0)
        .tls_config(tls.build());
    config.build().into()
}

/// The address of a method such as `/embeddings`, from its base or from the whole of it.
pub(super) fn address(whose: &str, url: &str, method: &str) -> Result<Uri> {
    let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let whole = format!("{}{method}{query}", base.trim_end_matches('/').trim_end_matches(method));
    let uri =
        whole.parse::<Uri>().ok().filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
    let form = "looks like https://HOST/v1 or http://HOST:PORT/v1";
    uri.ok_or_else(|| Error::invalid(format!("{whose}'s URL {form}")))
}

/// One method of an API like OpenAI's. It follows no redirect, so the key goes nowhere else.
#[derive(Clone)]
pub(super) struct Endpoint {
    uri: Uri,
    key: Option<String>,
    agent: ureq::Agent,
}

/// Why there is no answer, in words fit for a log.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(super) struct Failure {
    reason: String,
    /// Whether the server objects to what the request says.
    pub is_refusal: bool,
}

impl Endpoint {
    pub fn new(whose: &str, url: &str, method: &str) -> Result<Self> {
        let uri = address(whose, url, method)?;
        Ok(Self { agent: agent(&uri, 0), uri, key: None })
    }

    pub fn key(self, key: &str) -> Self {
        Self { key: Some(key.trim().to_owned()).filter(|key| !key.is_empty()), ..self }
    }

    /// The answer to some JSON. It asks again after a 408, a 429 or a 5xx, as late as `Retry-After` says.
    pub fn post(&self, json: &str, timeout: Duration, attempts: u32) -> Result<Vec<u8>, Failure> {
        let (deadline, mut attempt) = (Instant::now() + timeout, 1);
        let left = || deadline.saturating_duration_since(Instant::now());
        loop {
            let (status, pause, body) = self.attempt(json, left()).map_err(|error| {
                let reason = match error {
                    ureq::Error::Timeout(_) => {
                        format!("the model gave no answer within {timeout:?}")
                    }
                    error => format!("cannot ask the model: {error}"),
                };
                Failure { reason, is_refusal: false }
            })?;
            let status = status_within(&body).filter(|_| status.is_success()).unwrap_or(status);
            if status.is_success() {
                return Ok(body);
            }
            let pause = pause.unwrap_or(FIRST_PAUSE * (1 << (attempt - 1)));
            let may_pass = status.is_server_error() || [408, 429].contains(&status.as_u16());
            if !may_pass || attempt == attempts || pause >= left() {
                let reason = format!("the model's server answered {status}: {}", complaint(&body));
                let is_refusal = [400, 413, 422].contains(&status.as_u16());
                return Err(Failure { reason: self.quote(&reason), is_refusal });
            }
            std::thread::sleep(pause);
            attempt += 1;
        }
    }

    fn attempt(
        &self,
        json: &str,
        within: Duration,
    ) -> Result<(StatusCode, Option<Duration>, Vec<u8>), ureq::Error> {
        let mut request = self.agent.post(&self.uri).content_type("application/json");
        if let Some(key) = &self.key {
            request = request.header("authorization", format!("Bearer {key}"));
        }
        let mut response = request.config().timeout_global(Some(within)).build().send(json)?;
        Ok((response.status(), retry_after(response.headers()), response.body_mut().read_to_vec()?))
    }

    /// A server's words, fit for a log. Some servers repeat the key that they refuse.
    pub fn quote(&self, words: &str) -> String {
        let words =
            self.key.iter().fold(words.to_owned(), |words, key| words.replace(key, "[key]"));
        clip(&words.replace(char::is_control, " "), QUOTED_CHARS)
    }
}

/// The proxy that curl would take. ureq's own choice is the first variable that is set, for any scheme.
fn proxy_for(uri: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<ureq::Proxy> {
    let named = |scheme: &str| {
        let name = format!("{scheme}_proxy");
        [name.to_uppercase(), name]
            .iter()
            .rev()
            .find_map(|it| variable(it).filter(|it| !it.is_empty()))
    };
    // ureq reads NO_PROXY only with the rest of the environment.
    let is_exempt = ureq::Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(uri));
    ureq::Proxy::new(&named(uri.scheme_str()?).or_else(|| named("all"))?)
        .ok()
        .filter(|_| !is_exempt)
}

/// A gateway that has begun its answer reports a later failure in the body.
fn status_within(body: &[u8]) -> Option<StatusCode> {
    let json: Value = serde_json::from_slice(body).ok()?;
    let code = [&json, &json["choices"][0]].into_iter().find_map(|it| it["error"]["code"].as_u64());
    StatusCode::from_u16(code?.try_into().ok()?).ok().filter(|status| !status.is_success())
}

/// The header holds seconds, or a date.
#[allow(clippy::disallowed_methods, reason = "the endpoint's dates are in real time")]
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?.trim();
    let until = || {
        Some(
            httpdate::parse_http_date(value)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        )
    };
    value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until)
}

pub(super) fn complaint(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    json["error"]["message"]
        .as_str()
        .map_or_else(|| String::from_utf8_lossy(body).into_owned(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_takes_its_own_proxy() {
        let variables =
            |name: &str| (name == "HTTPS_PROXY").then(|| "http://proxy.test".to_owned());
        let host =
            |url| proxy_for(&Uri::from_static(url), variables).map(|it| it.host().to_owned());
        assert_eq!(host("http://model.test/v1"), None);
        assert_eq!(host("https://model.test/v1").as_deref(), Some("proxy.test"));
    }
}
