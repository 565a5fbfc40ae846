//! What went wrong, and what to do next.

use axum::http::StatusCode;
use axum::response::Response;
use maud::{Markup, html};

use super::html::layout::{self, Frame};
use super::reply;
use super::visit::Visit;
use crate::types::error::Error;

/// For a request that was not let in.
pub(crate) fn refusal(error: &Error) -> Response {
    page(None, error)
}

pub(super) fn page(visit: Option<&Visit>, error: &Error) -> Response {
    let (status, title, advice) = match error {
        Error::SessionNotFound { .. } => (
            StatusCode::NOT_FOUND,
            "No such session",
            "It may have been deleted or erased, or have expired. Look for it among the sessions.",
        ),
        Error::SessionReplaced { .. } => {
            (StatusCode::CONFLICT, "The session was replaced", "Reload to see the new one.")
        }
        Error::EventNotFound { .. } | Error::Pruned { .. } => (
            StatusCode::NOT_FOUND,
            "Not in the log",
            "Go back to the timeline, which shows what is still stored.",
        ),
        Error::Invalid { .. } | Error::LimitExceeded { .. } => (
            StatusCode::BAD_REQUEST,
            "That cannot be shown",
            "Correct the address, or start again from the sessions.",
        ),
        Error::Denied { .. } if visit.is_some() => {
            (StatusCode::FORBIDDEN, "Not allowed", "Sign in with a token that opens it.")
        }
        Error::Denied { .. } => (
            StatusCode::FORBIDDEN,
            "Not allowed",
            "Open the inspector at the address that it printed, as the user who started it.",
        ),
        Error::Corrupt { .. } => (
            StatusCode::INTERNAL_SERVER_ERROR,
            "The store is damaged",
            "Run longlog verify to see how far the damage goes.",
        ),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "No answer just now", "Reload in a moment."),
    };
    if status.is_server_error() {
        tracing::warn!(%error, "a page failed");
    }
    explain(visit, status, title, html! { p { (sentence(error)) } p { (advice) } })
}

pub(super) fn no_such_page(visit: &Visit) -> Response {
    let advice = html! { p { "Correct the address, or start again from the sessions." } };
    explain(Some(visit), StatusCode::NOT_FOUND, "No such page", advice)
}

fn explain(visit: Option<&Visit>, status: StatusCode, title: &str, words: Markup) -> Response {
    let body = html! {
        main #main .page {
            (layout::blank(title, html! { (words) a.button href="/" { "All sessions" } }))
        }
    };
    reply::html(status, Frame::new(visit, title).around(body))
}

pub(super) fn sentence(error: &Error) -> String {
    let mut text = format!("{error}.");
    text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    text
}
