//! Responses. Every one is made here, so that none goes without the headers that confine it.

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use maud::Markup;

/// Nothing inline and nothing from elsewhere, so that text which got past a template could not run.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) const STYLE: &str = "/assets/inspector.css";
pub(super) const SCRIPT: &str = "/assets/inspector.js";
pub(super) const ICON: &str = "/assets/icon.svg";

/// The file of the inspector's own at a path. It says nothing of any store.
pub(crate) fn asset(path: &str) -> Option<Response> {
    let (media_type, text) = match path {
        STYLE => ("text/css; charset=utf-8", include_str!("assets/inspector.css")),
        SCRIPT => ("text/javascript; charset=utf-8", include_str!("assets/inspector.js")),
        ICON => ("image/svg+xml", include_str!("assets/icon.svg")),
        _ => return None,
    };
    Some(with(StatusCode::OK, media_type, text))
}

pub(super) fn html(status: StatusCode, markup: Markup) -> Response {
    with(status, "text/html; charset=utf-8", markup.into_string())
}

pub(super) fn empty(status: StatusCode) -> Response {
    with(status, "text/plain", ())
}

/// The media type is static, because none may come from the store.
pub(super) fn with(
    status: StatusCode,
    media_type: &'static str,
    body: impl Into<Body>,
) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // What is redacted or erased must not live on in a browser.
        (header::CACHE_CONTROL, "no-store"),
    ];
    (status, headers, [("cross-origin-resource-policy", "same-origin")], body.into())
        .into_response()
}
