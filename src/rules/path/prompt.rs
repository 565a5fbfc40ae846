//! The prompt along a path: its summaries, and the messages that they leave.

use itertools::Itertools;

use super::summaries::Live;
use super::{Path, events};
use crate::ledger::Ledger;
use crate::rules::context::prompt::{Prompt, usage};
use crate::rules::context::{filter, order};
use crate::types::error::Result;
use crate::types::event::LoggedEvent;
use crate::types::policy::Policy;

pub(crate) fn prompt(ledger: &Ledger, policy: &Policy, path: &Path) -> Result<Prompt> {
    path.check(ledger)?;
    let live = Live::of(ledger, path)?;
    let mut shown: Vec<_> = events(ledger, path.0[live.end()..].iter().copied()).try_collect()?;
    if let Some(newest) = live.newest() {
        // A turn that is longer than the tail keeps the message that opened it.
        let opener = newest.opener.filter(|_| !shown.iter().any(is_users));
        let kept: Vec<_> =
            events(ledger, newest.standing.iter().copied().chain(opener)).try_collect()?;
        shown.splice(..0, kept);
    }
    // A framework stores a message under whichever run first saves it, which says nothing of its turn.
    shown.iter_mut().for_each(|it| it.event.invocation_id = None);
    filter::drop_orphans(&mut shown);
    let texts = Vec::from_iter(live.summaries.iter().map(|(_, summary)| match policy.recall {
        true => summary.heading() + &summary.text,
        false => summary.text.clone(),
    }));
    Ok(Prompt {
        session: ledger.head.info(),
        usage: usage(live.written_at, texts.iter(), &shown),
        items: order::arrange(texts.into_iter(), None, &shown, |_| false),
        bridges: Default::default(),
        summary_ends: Vec::new(),
    })
}

pub(super) fn is_users(event: &LoggedEvent) -> bool {
    event.author == "user" && event.results.is_empty()
}
