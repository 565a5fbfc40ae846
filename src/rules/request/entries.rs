//! A request's messages as entries, each of which is one event, or is made into one.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use crate::dialect::message::Role;
use crate::dialect::shape::Shape;
use crate::rules::compaction::summary::split_heading;
use crate::rules::context::prompt::Prompt;
use crate::rules::context::standing;
use crate::types::error::Result;
use crate::types::event::{Event, LoggedEvent, Seq};
use crate::types::json::Json;
use crate::types::prompt::PromptItem;

/// Where a summary stands in the message that holds it. No JSON has this character unescaped.
pub(super) const HOLE: char = '\0';
/// More than any shape puts around a summary, with its heading.
const AROUND_A_SUMMARY_BYTES: usize = 300;

pub(super) struct Entry<'a> {
    /// Its position is 0 if the log does not hold it.
    pub event: Cow<'a, LoggedEvent>,
    /// The message that a framework gave, if no event of the log has it word for word.
    pub given: Option<&'a str>,
    /// Whether it is a summary, stands, or is the running turn's request.
    pub is_kept: bool,
}

impl<'a> Entry<'a> {
    fn logged(event: &'a LoggedEvent) -> Self {
        Self { event: Cow::Borrowed(event), given: None, is_kept: false }
    }

    pub fn unlogged(event: Event) -> Self {
        Self { event: Cow::Owned(LoggedEvent::new(Seq(0), event)), given: None, is_kept: false }
    }
}

/// One entry for each item of a prompt.
pub(super) fn of_items(items: &[PromptItem]) -> Vec<Entry<'_>> {
    let mut tools = HashMap::new();
    let entries = items.iter().map(|item| match item {
        PromptItem::Event { event } => {
            tools.extend(event.calls.iter().map(|call| (&call.id, &*call.name)));
            Entry::logged(event)
        }
        PromptItem::Summary { text } => {
            Entry { is_kept: true, ..Entry::unlogged(Event::text("user", text)) }
        }
        PromptItem::Bridge { text } => Entry::unlogged(Event::text("user", text)),
        PromptItem::NoResult { call, text } => {
            let tool = tools.get(call).copied().filter(|it| !it.is_empty()).unwrap_or("tool");
            Entry::unlogged(Event::text(tool, text).result(call))
        }
    });
    with_kept(entries.collect())
}

/// The entries of a framework's messages. Those of an event must all be there, in their order.
pub(super) fn of_messages<'a>(
    shape: Shape,
    messages: &'a [String],
    known: &Known<'a>,
) -> Result<Vec<Entry<'a>>> {
    let written =
        Vec::from_iter(known.events.values().map(|event| (*event, shape.of_event(event))));
    let mut by_first = HashMap::<&str, Vec<_>>::new();
    for (event, own) in &written {
        own.first()
            .into_iter()
            .for_each(|first| by_first.entry(first).or_default().push((*event, own)));
    }
    let (mut entries, mut rest, mut last) = (Vec::new(), messages, Seq(0));
    while let Some(next) = rest.first() {
        // Of events that say the same, it is the first after the last one found.
        let alike = by_first.get(&**next).map_or(&[][..], Vec::as_slice);
        let (before, after) = alike.split_at(alike.partition_point(|(event, _)| event.seq <= last));
        let is_here = |own: &[Cow<str>]| rest.iter().take(own.len()).eq(own.iter());
        if let Some((event, own)) = after.iter().chain(before).find(|(_, own)| is_here(own)) {
            entries.push(Entry::logged(event));
            (rest, last) = (&rest[own.len()..], event.seq);
            continue;
        }
        let events = shape.events(&[next], &mut HashMap::new())?;
        let given = (events.len() == 1).then_some(&**next);
        let is_kept = known.summary_in(next, Seq(0)).is_some();
        entries.extend(events.into_iter().map(|it| Entry {
            given,
            is_kept,
            ..Entry::unlogged(it)
        }));
        rest = &rest[1..];
    }
    Ok(with_kept(entries))
}

/// Marks the newest event under each standing key, and the request of the newest invocation.
fn with_kept(mut entries: Vec<Entry>) -> Vec<Entry> {
    let mut keys = HashSet::new();
    for entry in entries.iter_mut().rev() {
        let new = standing::keys_of(&entry.event).into_iter().filter(|it| keys.insert(it.clone()));
        entry.is_kept |= new.count() > 0;
    }
    let is_users = |it: &Entry| Role::of(&it.event) == Role::User && it.event.results.is_empty();
    let invocation = entries.iter().rev().find_map(|it| it.event.invocation_id.clone());
    let is_own =
        |it: &Entry| is_users(it) && invocation.is_some() && it.event.invocation_id == invocation;
    let kept = match entries.iter().position(is_own) {
        Some(first) => {
            Vec::from_iter((first..entries.len()).take_while(|at| is_own(&entries[*at])))
        }
        // A framework has rewritten the request, or has nested it in a message that opens the rest.
        None => {
            let opening =
                entries.first().filter(|it| it.given.is_some() && !is_users(it)).map(|_| 0);
            Vec::from_iter(entries.iter().rposition(is_users).into_iter().chain(opening))
        }
    };
    kept.into_iter().for_each(|at| entries[at].is_kept = true);
    entries
}

/// The events and the summaries that a request's messages may have been made from.
#[derive(Default)]
pub(super) struct Known<'a> {
    pub events: BTreeMap<Seq, &'a LoggedEvent>,
    /// By their first and last positions, the heading and the text of each, as they are written
    /// within a JSON string.
    summaries: BTreeMap<(Seq, Seq), (String, String)>,
}

/// A message that holds a summary.
pub(super) struct Holder {
    pub first_seq: Seq,
    pub last_seq: Seq,
    pub has_heading: bool,
    /// The message, with a [`HOLE`] for the summary and its heading.
    pub template: String,
}

impl<'a> Known<'a> {
    pub fn add(&mut self, prompt: &'a Prompt) {
        let (mut first, mut ends) = (Seq(1), prompt.summary_ends.iter());
        for item in &prompt.items {
            if let PromptItem::Event { event } = item {
                self.events.insert(event.seq, event);
            } else if let PromptItem::Summary { text } = item
                && let Some(&last) = ends.next()
            {
                let (heading, text) = split_heading(text, first, last);
                self.summaries.insert((first, last), (escaped(heading), escaped(text)));
                first = Seq(last.0 + 1);
            }
        }
    }

    /// The summary that a message holds. Of several that say the same, it is the first from `from` on.
    pub fn summary_in(&self, message: &str, from: Seq) -> Option<Holder> {
        let found = [true, false].into_iter().flat_map(|has_heading| {
            self.summaries.range((from, Seq(0))..).map(move |summary| (has_heading, summary))
        });
        let mut found = found.filter(|(has_heading, (_, (heading, text)))| {
            (text.len()..text.len() + AROUND_A_SUMMARY_BYTES).contains(&message.len())
                && !(*has_heading && heading.is_empty())
        });
        found.find_map(|(has_heading, (&(first_seq, last_seq), (heading, text)))| {
            let heading = if has_heading { heading } else { "" };
            let (before, after) = message.split_once(&format!("\"{heading}{text}\""))?;
            let template = format!("{before}\"{HOLE}\"{after}");
            Some(Holder { first_seq, last_seq, has_heading, template })
        })
    }
}

/// A text as it is written within a JSON string.
pub(super) fn escaped(text: &str) -> String {
    let json = Json::from(text);
    json.as_str()[1..json.as_str().len() - 1].to_owned()
}
