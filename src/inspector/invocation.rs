//! One invocation: how it stands, the calls whose outcome is unknown, and its checkpoints.

use axum::http::StatusCode;
use axum::response::Response;
use itertools::Itertools;
use maud::{Markup, html};

use super::address::{Address, Invocation, Timeline};
use super::html::command::{self, Command};
use super::html::layout::{self, Frame};
use super::html::{json, text};
use super::paging::Page;
use super::session::changes::Standing;
use super::visit::Visit;
use super::{READ_MAX_EVENTS, failure, reply};
use crate::api::session::Session;
use crate::rules::invocation::listing::InvocationInfo;
use crate::rules::invocation::replay::PendingCall;
use crate::rules::invocation::trail::{CheckpointPage, LoggedCheckpoint};
use crate::system::paging::paged;
use crate::types::checkpoint::Step;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::lease::Status;
use crate::types::limits::PAGE_MAX_ENTRIES;
use crate::types::session::SessionKey;

const CALLS_MAX: usize = 200;
const NAMED_TOOLS_MAX: usize = 3;

pub(super) fn page(visit: &Visit, session: &Session, address: Invocation) -> Result<Response> {
    let (key, id) = (session.key(), &address.invocation);
    // Read first, so that whatever the rest of the page misses counts as a change.
    let standing = Standing::read(visit, session, false)?;
    let trail = match session.checkpoints(id, None, 1) {
        Err(Error::InvocationNotFound { .. }) => return Ok(never_begun(visit, key, id)),
        trail => trail?,
    };
    let (info, page) = (&trail.invocation, Page::of(checkpoints(session, id), address.skip)?);
    let replay = (is_short(&trail) || address.anyway == Some(true)).then(|| session.replay(id));
    let pending = replay.as_ref().and_then(|it| Some(&*it.as_ref().ok()?.pending_calls));

    let body = html! {
        main #main .page data-changes=(standing.link()) data-incarnation=(info.incarnation.0) {
            (layout::crumbs(key))
            h1 { span { "Invocation " (id) } (layout::status(info.status)) (layout::liveness()) }
            (facts(info, pending))
            @match &replay {
                Some(Ok(replay)) => (open_calls(info.status, &replay.pending_calls)),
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
            @if !page.entries.is_empty() {
                ol.card.steps {
                    @for each in &page.entries { (checkpoint(key, each, pending)) }
                }
            } @else if page.is_of_nothing() {
                p.note {
                    "Its checkpoints were pruned with its events. "
                    "A session that keeps its history keeps them too."
                }
            }
            (page.pager(["Earlier", "Later"], |skip| Invocation { skip, ..address.clone() }.link_in(key)))
            (commands(visit, info, standing.info.reach()))
        }
    };
    Ok(reply::html(StatusCode::OK, Frame::new(Some(visit), id).around(body)))
}

fn checkpoints(session: &Session, id: &str) -> impl Iterator<Item = Result<LoggedCheckpoint>> {
    let mut after = None;
    paged(move || {
        let page = session.checkpoints(id, after.take(), PAGE_MAX_ENTRIES)?;
        after = page.next;
        Ok((page.checkpoints, after.is_some()))
    })
}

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

fn open_calls(status: Status, calls: &[PendingCall]) -> Markup {
    let (title, advice) = match status {
        Status::Running => {
            ("Calls in progress", "Its owner is still at work, and has no result yet.")
        }
        Status::Paused => (
            "Calls that wait",
            "The invocation paused for an answer from outside, such as an approval. \
             Give that through the application, which then resumes it.",
        ),
        Status::Interrupted => (
            "Calls whose outcome is unknown",
            "Each started and gave no result, so its tool may or may not have run. \
             Whoever resumes the invocation repeats it under the same key.",
        ),
        _ => ("Calls without a result", "The invocation has ended, so nothing will run them."),
    };
    html! {
        @if !calls.is_empty() {
            h2 { (title) }
            p.note { (advice) }
            @for call in calls.iter().take(CALLS_MAX) {
                div.call.open {
                    div.head { b { (call.tool) } span.id { (call.id) } }
                    div.side { span.label { "Arguments" } (json::value(call.arguments.as_str())) }
                    div.side { span.label { "Key" } code { (call.idempotency_key) } }
                }
            }
            @if calls.len() > CALLS_MAX {
                p.note {
                    "There are " (calls.len() - CALLS_MAX) " more, which "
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

/// `reach` is the first position that a rewind can go back to.
fn commands(visit: &Visit, info: &InvocationInfo, reach: Seq) -> Markup {
    let command = |verb| Command::new(visit, verb, &info.session);
    let start = info.first_seq.filter(|seq| *seq >= reach);
    html! {
        @if info.status.is_resumable() || start.is_some() { h2 { "Commands" } (command::needs(visit)) }
        @if info.status.is_resumable() {
            (command("resume").of(&info.id)
                .offer("Print", "Prints what its next owner needs in order to go on, and changes nothing."))
            (command("abandon").of(&info.id).offer("Abandon", "Gives it up, so that nobody can resume it."))
        }
        @if let Some(seq) = start {
            (command("rewind").flag("--before", seq).offer("Rewind", "Undoes it, and all that came after it."))
        }
    }
}
