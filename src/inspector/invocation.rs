//! One invocation: how it stands, the calls whose outcome is unknown, and its checkpoints.

use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use maud::{Markup, html};

use super::address::{Address, Invocation, Timeline};
use super::html::command::Command;
use super::html::layout::{self, Frame};
use super::html::{json, text};
use super::visit::Visit;
use super::{READ_MAX_EVENTS, failure, reply};
use crate::api::session::Session;
use crate::rules::invocation::listing::InvocationInfo;
use crate::rules::invocation::replay::PendingCall;
use crate::rules::invocation::trail::{CheckpointPage, LoggedCheckpoint};
use crate::types::checkpoint::Step;
use crate::types::error::{Error, Result};
use crate::types::lease::Status;
use crate::types::session::SessionKey;

const PAGE_CHECKPOINTS: usize = 200;
const NAMED_TOOLS_MAX: usize = 3;

pub(super) fn page(visit: &Visit, session: &Session, address: Invocation) -> Result<Response> {
    let (key, id) = (session.key(), &address.invocation);
    let after = address.after.as_deref().map(str::parse).transpose()?;
    let trail = match session.checkpoints(id, after, PAGE_CHECKPOINTS) {
        Err(Error::InvocationNotFound { .. }) => return Ok(never_begun(visit, key, id)),
        trail => trail?,
    };
    let info = &trail.invocation;
    let replay = (is_short(&trail) || address.anyway == Some(true)).then(|| session.replay(id));
    let pending = replay.as_ref().and_then(|it| Some(&*it.as_ref().ok()?.pending_calls));

    let starting = |after| Invocation { after, ..address.clone() }.link_in(key);
    let body = html! {
        main #main .page {
            (layout::crumbs(key))
            h1 { span { "Invocation " (id) } (layout::status(info.status)) }
            (facts(info, pending))
            @match &replay {
                Some(Ok(replay)) => (unknown_outcomes(&replay.pending_calls)),
                Some(Err(Error::Pruned { .. })) => {}
                Some(Err(error)) => p.problem { (failure::sentence(error)) },
                None => p.note {
                    "It spans so many events that its open calls take a while to find. "
                    a href=(Invocation { anyway: Some(true), ..address.clone() }.link_in(key)) {
                        "Find them"
                    }
                },
            }
            h2 { "Checkpoints" }
            @if !trail.checkpoints.is_empty() {
                ol.card.steps {
                    @for each in &trail.checkpoints { (checkpoint(key, each, pending)) }
                }
            } @else if trail.next.is_none() && address.after.is_none() {
                p.note {
                    "Its checkpoints were pruned with its events. "
                    "A session that keeps its history keeps them too."
                }
            }
            (layout::pager(
                address.after.is_some().then(|| (starting(None), "First page")),
                trail.next.as_ref().map(|next| (starting(Some(next.to_string())), "Later")),
            ))
            (commands(visit, info))
        }
    };
    Ok(reply::html(StatusCode::OK, Frame::new(Some(visit), id).around(body)))
}

/// Events may name an invocation that is not resumable, and the timeline links to those too.
fn never_begun(visit: &Visit, key: &SessionKey, id: &str) -> Response {
    let advice = html! {
        p { "No checkpoint began " bdi { (id) } ", so its events are all there is of it." }
        a.button href=(Timeline::default().link_in(key)) { "The timeline" }
    };
    let body = html! {
        main #main .page { (layout::crumbs(key)) (layout::blank("No checkpoints", advice)) }
    };
    reply::html(StatusCode::NOT_FOUND, Frame::new(Some(visit), id).around(body))
}

/// Whether a replay, which reads all of its events, is cheap enough to do unasked.
pub(super) fn is_short(trail: &CheckpointPage) -> bool {
    trail.last_seq.0.saturating_sub(trail.began_after.0) <= READ_MAX_EVENTS
}

/// For an invocation that has not ended. `pending` is absent if its calls were not read.
pub(super) fn waits_for(info: &InvocationInfo, pending: Option<&[PendingCall]>) -> Markup {
    let calls = pending.unwrap_or_default();
    let tools = html! {
        code { (calls.iter().take(NAMED_TOOLS_MAX).map(|call| &call.tool).join(", ")) }
        @if calls.len() > NAMED_TOOLS_MAX { " and " (calls.len() - NAMED_TOOLS_MAX) " more" }
    };
    html! {
        @match info.status {
            Status::Running if calls.is_empty() => "Its owner's next step",
            Status::Running => { "The result of " (tools) }
            Status::Paused => {
                @if info.reason.is_empty() { "Something outside" } @else { bdi { (info.reason) } }
                @if !calls.is_empty() { span.detail { "No result yet from " (tools) } }
            }
            _ => {
                "A process to resume it"
                @if !calls.is_empty() { span.detail { "Unknown outcome of " (tools) } }
            }
        }
        @if pending.is_none() { span.detail { "Its calls were not read" } }
    }
}

fn facts(info: &InvocationInfo, pending: Option<&[PendingCall]>) -> Markup {
    html! {
        dl.card.facts {
            @if info.status.is_unfinished() {
                div { dt { "Waits for" } dd { (waits_for(info, pending)) } }
            } @else if !info.reason.is_empty() {
                div { dt { "Reason" } dd { (info.reason) } }
            }
            div { dt { "Last active" } dd { (text::age(info.updated_at)) } }
            div { dt { "Epoch" } dd { (info.epoch) } }
            @if let Some(seq) = info.first_seq {
                div {
                    dt { "Begins at" }
                    dd {
                        a href=(Timeline::at(seq).link_in(&info.session)) { (text::span(seq, seq)) }
                    }
                }
            }
        }
    }
}

fn unknown_outcomes(calls: &[PendingCall]) -> Markup {
    html! {
        @if !calls.is_empty() {
            h2 { "Calls whose outcome is unknown" }
            p.note {
                "Each started and gave no result, so its tool may or may not have run. "
                "Repeat it under the same key."
            }
            @for call in calls.iter().take(PAGE_CHECKPOINTS) {
                div.call.open {
                    div.head { b { (call.tool) } span.id { (call.id) } }
                    div.side { span.label { "Arguments" } (json::value(call.arguments.as_str())) }
                    div.side { span.label { "Key" } code { (call.idempotency_key) } }
                }
            }
            @if calls.len() > PAGE_CHECKPOINTS {
                p.note {
                    "There are " (calls.len() - PAGE_CHECKPOINTS) " more, which "
                    code { "longlog resume" } " prints."
                }
            }
        }
    }
}

fn checkpoint(
    key: &SessionKey,
    logged: &LoggedCheckpoint,
    pending: Option<&[PendingCall]>,
) -> Markup {
    let (step, seq) = (&logged.checkpoint.step, logged.after_seq);
    let is_pending = |id: &String| pending.unwrap_or_default().iter().any(|call| call.id == *id);
    let (name, tone) = match step {
        Step::Began => ("Began", "running"),
        Step::AgentSaved { .. } => ("Agent saved", ""),
        Step::AgentFinished { .. } => ("Agent finished", ""),
        Step::CallStarted { call, .. } => {
            ("Call started", if is_pending(call) { "paused" } else { "" })
        }
        Step::CallFinished { .. } => ("Call finished", ""),
        Step::Paused { .. } => ("Paused", "paused"),
        Step::Resumed => ("Resumed", "running"),
        Step::Completed => ("Completed", "completed"),
        Step::Failed { .. } => ("Failed", "failed"),
        Step::Abandoned => ("Abandoned", "failed"),
    };
    let (subject, label, value) = step.texts();
    html! {
        li class=(tone) {
            b { (name) }
            div {
                @if !label.is_empty() { bdi { (label) } " " }
                span.id { (subject) }
                @if !value.is_empty() { (json::value(value)) }
            }
            @if seq.0 > 0 {
                a data-stop href=(Timeline::at(seq).link_in(key)) {
                    "after " (text::span(seq, seq))
                }
            }
        }
    }
}

fn commands(visit: &Visit, info: &InvocationInfo) -> Markup {
    let command = |verb| Command::new(visit, verb, &info.session);
    html! {
        @if info.status.is_resumable() || info.first_seq.is_some() { h2 { "Commands" } }
        @if info.status.is_resumable() {
            (command("resume").of(&info.id)
                .offer("Resume", "Prints what its next owner needs in order to go on."))
            (command("abandon").of(&info.id)
                .offer("Abandon", "Gives it up, which frees the events that it pins."))
        }
        @if let Some(seq) = info.first_seq {
            (command("rewind").flag("--before", seq)
                .offer("Rewind", "Undoes it, and all that came after it."))
        }
    }
}
