//! What must be true of a prompt.

use std::collections::BTreeSet;

use longlog::{Context, LoggedEvent, PromptItem};

use super::check::{Checked, holds};
use super::compaction::{estimate, standing};
use super::session::{Record, Session};

fn events_of(prompt: &[PromptItem]) -> impl Iterator<Item = &LoggedEvent> {
    prompt.iter().filter_map(|item| match item {
        PromptItem::Event { event } => Some(event),
        _ => None,
    })
}

/// A call's earlier answers are among the context's events, though the prompt has only the latest.
fn shown(context: &Context) -> BTreeSet<u64> {
    events_of(&context.prompt).chain(&context.events).map(|event| event.seq.0).collect()
}

impl Session {
    pub fn check_prompt(&self, context: &Context) -> Checked {
        self.check_traces(context)?;
        check_order(&context.prompt)?;

        let sent = BTreeSet::from_iter(events_of(&context.prompt).map(|event| event.seq.0));
        let live = Vec::from_iter(self.log.iter().filter(|record| record.is_live()));
        holds("the standing events are in the prompt", standing(&live).is_subset(&sent))?;
        let running = self.uncovered_live().last().and_then(|newest| self.run_of(newest));
        let opener = running
            .filter(|run| run.is_unfinished())
            .and_then(|run| run.first)
            .map(|seq| self.at(seq));
        let request = opener.filter(|it| {
            let is_plain = it.given.calls.is_empty()
                && it.given.results.is_empty()
                && it.given.scope.is_none();
            is_plain && it.is_live() && !it.pruned
        });
        holds(
            "the running invocation's request is in the prompt",
            request.is_none_or(|it| sent.contains(&it.seq)),
        )
    }

    /// Nothing leaves a prompt without a trace: it is summarized, shown, quoted or counted.
    fn check_traces(&self, context: &Context) -> Checked {
        let summaries = self
            .live_summaries()
            .iter()
            .map(|it| PromptItem::Summary { text: it.window.text.clone() });
        holds(
            "the prompt begins with the summaries",
            context.prompt.starts_with(&Vec::from_iter(summaries)),
        )?;
        let shown = shown(context);
        let mut hidden = self.uncovered_live();
        hidden.retain(|record| !shown.contains(&record.seq));
        // It never quotes an isolated task's events, but they count among the 400 that it reads.
        let reads_all = hidden.len() <= 400;
        hidden.retain(|record| record.given.scope.is_none());
        let Some(bridge) = &context.bridge else {
            return holds("without a bridge, nothing is hidden", hidden.is_empty());
        };
        holds(
            "the bridge is sent",
            context.prompt.contains(&PromptItem::Bridge { text: bridge.clone() }),
        )?;
        holds("the bridge is bounded", estimate(bridge.as_bytes()) <= 2000)?;
        let words = BTreeSet::from_iter(bridge.split_whitespace());
        let is_quoted =
            |it: &Record| words.contains(if it.redacted { "[redacted]" } else { &*it.given.id });
        let unquoted = hidden.iter().filter(|record| !is_quoted(record)).count();
        let count =
            bridge.rsplit_once('(').and_then(|(_, end)| end.split(' ').next()?.parse().ok());
        holds("the bridge counts what it does not quote", count >= Some(unquoted))?;
        let has_room = reads_all && hidden.len() <= 100;
        holds("a bridge with room quotes everything", !has_room || unquoted == 0)
    }

    /// The tokens of a context, and whether that is an estimate.
    pub fn usage(&self, context: &Context) -> (u64, bool) {
        let shown = Vec::from_iter(shown(context).into_iter().map(|seq| self.at(seq)));
        let since = shown.iter().filter(|record| record.seq > self.progress.compacted_at);
        if let Some(usage) = since.filter_map(|record| record.given.usage.as_ref()).next_back() {
            return (usage.input_tokens + usage.output_tokens, false);
        }
        let texts = self.live_summaries().iter().map(|it| &it.window.text).chain(&context.bridge);
        let payloads = shown.iter().map(|record| &record.given.payload[..]);
        (texts.map(String::as_bytes).chain(payloads).map(estimate).sum(), true)
    }
}

/// A prompt opens on the user's side, and each call has one result before anything else is said.
fn check_order(prompt: &[PromptItem]) -> Checked {
    if let Some(PromptItem::Event { event }) = prompt.first() {
        holds("the prompt opens on the user's side", event.author == "user")?;
    }
    let mut open = BTreeSet::new();
    for item in prompt {
        let (results, calls) = match item {
            PromptItem::Event { event } => {
                (Vec::from_iter(event.results.iter().map(|it| &it.id)), &event.calls[..])
            }
            PromptItem::NoResult { call, .. } => (vec![call], &[][..]),
            _ => (Vec::new(), &[][..]),
        };
        holds("each result follows its call", results.iter().all(|id| open.remove(id)))?;
        let is_only_results = !results.is_empty() && calls.is_empty();
        holds("nothing comes between a call and its result", is_only_results || open.is_empty())?;
        open.extend(calls.iter().map(|call| &call.id));
    }
    holds("the last calls have their results", open.is_empty())
}
