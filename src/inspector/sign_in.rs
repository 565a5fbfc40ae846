//! The form that asks for a token, and the ways on from it.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use maud::html;
use serde::Deserialize;

use super::html::layout::Frame;
use super::{address, reply};
use crate::types::error::Result;

pub(crate) const PATH: &str = "/sign-in";
pub(crate) const SIGN_OUT_PATH: &str = "/sign-out";

/// What the form sends.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Form {
    pub token: String,
    /// The address that the visitor came for.
    pub next: String,
}

impl Form {
    pub fn parse(body: &[u8]) -> Result<Self> {
        address::parse(&String::from_utf8_lossy(body))
    }
}

pub(crate) fn ask(next: &str, was_wrong: bool) -> Response {
    let body = html! {
        main #main .page {
            form.card.sign-in method="post" action=(PATH) {
                h1 { "Sign in" }
                p { "Give one of this server's tokens. You will see the apps that it may read." }
                label { "Token" input type="password" name="token" required autofocus; }
                input type="hidden" name="next" value=(next);
                @if was_wrong {
                    p.problem role="alert" {
                        "The server does not know that token. Check it, and try again."
                    }
                }
                button.primary { "Sign in" }
            }
        }
    };
    let mut response =
        reply::html(StatusCode::UNAUTHORIZED, Frame::new(None, "Sign in").around(body));
    response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

/// Sends the visitor on to a page of this server, and to no other site.
pub(crate) fn go_on(next: &str) -> Response {
    let is_ours = matches!(next.as_bytes(), [b'/', b'a'..=b'z' | b'?', ..]);
    let next = HeaderValue::from_str(next).ok().filter(|_| is_ours);
    let mut response = reply::empty(StatusCode::SEE_OTHER);
    response.headers_mut().insert(header::LOCATION, next.unwrap_or(HeaderValue::from_static("/")));
    response
}
