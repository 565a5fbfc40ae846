//! Sending order: a prompt opens on the user's side, and each call is followed by one result.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::types::event::{Call, Event, LoggedEvent};

const UNKNOWN: &str = "No result was recorded for this call, so its outcome is unknown. \
    It may have taken effect: check before you repeat it.";
const AWAITED: &str = "This call has no result yet. It is still awaited: do not repeat it.";

/// One thing to send to a model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
#[allow(clippy::large_enum_variant, reason = "nearly every item is the large one")]
pub enum PromptItem {
    /// A summary's text, to send in the user's role.
    Summary { text: String },
    /// Excerpts of what the filter hides, to send in the user's role. Where nothing else would open
    /// the prompt on the user's side, it is a line that does only that.
    Bridge { text: String },
    /// An event, whose header has only the calls and results that belong at this place.
    Event { event: LoggedEvent },
    /// What to send as the result of the call with this id, which has none.
    NoResult { call: String, text: String },
}

impl PromptItem {
    /// What opens a prompt that would otherwise begin with the model's words.
    #[doc(hidden)]
    pub const OPENING: &str = "(The conversation so far follows.)";

    /// The stand-in for a result that is still to come, or that may never come.
    #[doc(hidden)]
    pub fn stand_in(is_awaited: bool) -> &'static str {
        if is_awaited { AWAITED } else { UNKNOWN }
    }
}

/// `events` are in the order of the log. `is_awaited` is asked about long-running calls.
pub(crate) fn arrange(
    summaries: impl Iterator<Item = String>,
    bridge: Option<String>,
    events: &[LoggedEvent],
    is_awaited: impl Fn(&LoggedEvent) -> bool,
) -> Vec<PromptItem> {
    let mut items = Vec::from_iter(summaries.map(|text| PromptItem::Summary { text }));
    let needs_opening = items.is_empty() && events.first().is_some_and(|first| !is_users(first));
    let bridge = bridge.or_else(|| needs_opening.then(|| PromptItem::OPENING.to_owned()));
    items.extend(bridge.map(|text| PromptItem::Bridge { text }));

    let (answers, is_answer) = latest_answers(events);
    for (at, event) in events.iter().enumerate() {
        match items.last_mut() {
            _ if is_answer[at] && event.calls.is_empty() => continue,
            // It has just been sent as a result, and goes on to make calls.
            Some(PromptItem::Event { event: sent }) if sent.seq == event.seq => {
                sent.event.calls.clone_from(&event.calls)
            }
            _ => items.push(narrowed(event, |event| event.results.clear())),
        }
        let mut by_answer = BTreeMap::<_, Vec<&Call>>::new();
        for call in &event.calls {
            by_answer.entry(answers.get(&(at, &*call.id)).copied()).or_default().push(call);
        }
        let unanswered = by_answer.remove(&None).unwrap_or_default();
        for (answer, calls) in by_answer.into_iter().filter_map(|(at, calls)| Some((at?, calls))) {
            items.push(narrowed(&events[answer], |answer| {
                answer.results.retain(|result| calls.iter().any(|call| call.id == result.id));
                answer.calls.clear();
            }));
        }
        items.extend(unanswered.into_iter().map(|call| PromptItem::NoResult {
            call: call.id.clone(),
            text: PromptItem::stand_in(call.long_running && is_awaited(event)).to_owned(),
        }));
    }
    items
}

fn is_users(event: &Event) -> bool {
    ["user", ""].contains(&event.author.as_str()) && event.calls.is_empty()
}

/// The index of the latest answer to each call, by the index of its event and its id. Also whether
/// each event answers any call.
fn latest_answers(events: &[LoggedEvent]) -> (HashMap<(usize, &str), usize>, Vec<bool>) {
    let (mut callers, mut answers, mut is_answer) = (HashMap::new(), HashMap::new(), Vec::new());
    for (at, event) in events.iter().enumerate() {
        let answered = event
            .results
            .iter()
            .filter_map(|result| Some((*callers.get(&*result.id)?, &*result.id)));
        is_answer.push(answered.map(|call| answers.insert(call, at)).count() > 0);
        callers.extend(event.calls.iter().map(|call| (&*call.id, at)));
    }
    (answers, is_answer)
}

fn narrowed(event: &LoggedEvent, narrow: impl FnOnce(&mut Event)) -> PromptItem {
    let mut event = event.clone();
    narrow(&mut event.event);
    PromptItem::Event { event }
}
