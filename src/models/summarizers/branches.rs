//! Agents that run side by side do not see each other's events, so each branch gets its own summary.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::dialect::{NO_AGENT, is_private};
use crate::render::clip;
use crate::render::passage::{self, Passage, Purpose};
use crate::rules::compaction::plan::Plan;
use crate::types::event::LoggedEvent;

/// Only the branches that spoke last stay apart, or a summary would take calls without end.
const BRANCHES_MAX: usize = 16;
/// Where the others go. No agent has this name, so only one that sees every branch reads it.
const OTHERS: &str = "(others)";

/// What a summarizer is to read for each branch. The empty name is that of what all may read, and
/// up to `context_bytes` of that come with each other branch.
pub(super) fn of(plan: &Plan, context_bytes: usize) -> BTreeMap<String, Vec<Passage>> {
    let mut all = Vec::new();
    for summary in &plan.absorbs {
        if summary.branches.is_empty() {
            all.push((String::new(), Passage::of_summary(&summary.text)));
        }
        all.extend(
            summary
                .branches
                .iter()
                .map(|(branch, text)| (branch.clone(), Passage::of_summary(text))),
        );
    }
    for (events, purpose) in [(&plan.overlap, Purpose::Context), (&plan.events, Purpose::Event)] {
        for event in events {
            let branch = event.dialect().branch(event);
            // A summary may outlive its events, so one part has what no agent is shown of them.
            if branch == NO_AGENT || event.dialect().has_unshown(event) {
                all.extend(plan.passage(event, purpose).map(|it| (NO_AGENT.to_owned(), it)));
            }
            if branch != NO_AGENT {
                let shown = plan.passage(&event.dialect().shown(event), purpose);
                all.extend(shown.map(|passage| (branch, passage)));
            }
        }
    }

    let mut latest = Vec::from_iter(BTreeMap::from_iter(
        all.iter().enumerate().map(|(at, (branch, _))| (branch.clone(), at)),
    ));
    latest.retain(|(branch, _)| !(["", OTHERS].contains(&branch.as_str()) || is_private(branch)));
    latest.sort_by_key(|(_, at)| Reverse(*at));
    latest.truncate(BRANCHES_MAX);
    let name = |branch: &str| match branch {
        _ if branch.is_empty() || latest.iter().any(|(kept, _)| kept == branch) => {
            branch.to_owned()
        }
        _ if is_private(branch) => NO_AGENT.to_owned(),
        _ => OTHERS.to_owned(),
    };

    let mut sections =
        BTreeMap::from_iter(all.iter().map(|(branch, _)| (name(branch), Vec::new())));
    let shared = Vec::from_iter(
        all.iter()
            .filter(|(branch, it)| branch.is_empty() && it.purpose == Purpose::Event)
            .map(|(_, it)| it.clone()),
    );
    for (branch, passage) in all {
        sections.entry(name(&branch)).or_default().push(passage);
    }
    for (branch, passages) in &mut sections {
        let mut context =
            Vec::from_iter(passages.extract_if(.., |it| it.purpose == Purpose::Context));
        context.extend(shared.iter().filter(|_| !branch.is_empty()).cloned());
        let at = passages.partition_point(|passage| passage.purpose == Purpose::Summary);
        passages.splice(at..at, as_context(context, context_bytes));
    }
    sections
}

/// A plan with only what one branch's passages were made from.
pub(super) fn narrow(plan: &Plan, branch: &str, passages: &[Passage]) -> Plan {
    let events = |purpose| {
        let is_read = |event: &&LoggedEvent| {
            passages.iter().any(|it| it.purpose == purpose && it.seq == Some(event.seq))
        };
        let read = plan.overlap.iter().chain(&plan.events).filter(is_read);
        Vec::from_iter(read.map(|event| match branch {
            NO_AGENT => event.clone(),
            _ => event.dialect().shown(event).into_owned(),
        }))
    };
    let absorbs = plan.absorbs.iter().filter_map(|summary| {
        let is_read = |text: &String| {
            passages.iter().any(|it| it.purpose == Purpose::Summary && it.text == *text)
        };
        let parts = Vec::from_iter(summary.by_branch().into_values().filter(is_read));
        let mut part = summary.clone();
        (part.text, part.branches) = (parts.join("\n\n"), BTreeMap::new());
        part.overlap.clear();
        (!parts.is_empty()).then_some(part)
    });
    Plan {
        first_seq: plan.first_seq,
        last_seq: plan.last_seq,
        absorbs: absorbs.collect(),
        overlap: events(Purpose::Context),
        events: events(Purpose::Event),
        text: passage::text_of(passages),
        ticket: plan.ticket.clone(),
    }
}

/// The newest passages that fit. They are summarized elsewhere, so they may be cut short here.
fn as_context(passages: Vec<Passage>, mut room: usize) -> Vec<Passage> {
    let mut kept = Vec::new();
    for mut passage in passages.into_iter().rev() {
        if passage.size() > room {
            passage.text = clip(&passage.text, room / 4);
            (passage.seq, room) = (None, 0);
        }
        room = room.saturating_sub(passage.size());
        kept.extend(
            (!passage.text.is_empty()).then_some(Passage { purpose: Purpose::Context, ..passage }),
        );
    }
    kept.reverse();
    kept
}

/// A summary's whole text, and its parts by branch unless all may read it all.
pub(super) fn join(mut written: BTreeMap<String, String>) -> (String, BTreeMap<String, String>) {
    let parts = written.iter().map(|(branch, text)| match branch.as_str() {
        "" => text.clone(),
        _ => format!("In the branch {branch}:\n{text}"),
    });
    let text = Vec::from_iter(parts).join("\n\n");
    if written.keys().all(String::is_empty) {
        written.clear();
    }
    (text, written)
}
