//! A session's conversation as plain messages, whichever framework wrote it.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use itertools::Either;

use super::selection::{Selection, Viewer};
use super::stored;
use crate::dialect::message::{Gist, Role};
use crate::dialect::part::{Data, File, Part};
use crate::dialect::{is_a_frameworks, is_bookkeeping, parts};
use crate::ledger::Ledger;
use crate::rules::path::{self, Path};
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::json::Json;
use crate::types::limits;

/// How many events past a page's end its calls' results are looked for.
const RESULTS_MAX_DISTANCE: usize = 256;

/// Which messages to give. The default is the newest 50.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConversationQuery {
    /// At most this many, and no more than [`limits::PAGE_MAX_ENTRIES`].
    pub limit: usize,
    /// Those just before the message at this position.
    pub before: Option<Seq>,
    /// Those just after the message at this position, or with 0 the first ones.
    pub after: Option<Seq>,
}

impl Default for ConversationQuery {
    fn default() -> Self {
        Self { limit: 50, before: None, after: None }
    }
}

/// One page of a conversation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Conversation {
    /// The oldest first.
    pub messages: Vec<ChatMessage>,
    /// Whether there are later ones, if the query had `after`, and otherwise whether there are earlier ones.
    pub has_more: bool,
}

/// What one side said at once.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChatMessage {
    /// The position of its event.
    pub seq: Seq,
    /// `user`, `assistant` or `system`.
    pub role: String,
    /// As in its event. Where there are several agents, it may name one.
    pub author: String,
    /// In seconds since 1970.
    pub timestamp: f64,
    /// Its words, without thoughts. It may be empty.
    pub text: String,
    /// The tools that it calls.
    pub calls: Vec<ChatCall>,
    /// Its own files, and then those of its calls' results.
    pub files: Vec<ChatFile>,
}

/// A call of a tool.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChatCall {
    /// Its id.
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// An object, unless the model wrote something else.
    pub arguments: Json,
    /// Its result as text, unless it has none yet.
    pub result: Option<String>,
}

/// An image, a recording or a document.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ChatFile {
    /// Its name, and its address if the message has only that.
    pub name: Option<String>,
    /// Such as `image/png`.
    pub media_type: String,
    /// Its bytes, unless they lie elsewhere.
    pub data: Option<Bytes>,
}

pub(crate) fn page(ledger: &Ledger, query: &ConversationQuery) -> Result<Conversation> {
    let (limit, backward) = (limits::page_size(query.limit)?, query.after.is_none());
    if query.before.and(query.after).is_some() {
        return Err(Error::invalid("a page lies before a position or after one, and not both"));
    }
    let source = Source { ledger, path: Path::stored(ledger)? };
    let (mut messages, mut bytes, mut has_more) = (Vec::new(), 0, false);
    for event in source.past(query.before.or(query.after), backward)? {
        let event = event?;
        bytes += event.payload.len();
        let Some(message) = message(&event) else { continue };
        has_more =
            messages.len() == limit || (bytes > limits::PAGE_MAX_BYTES && !messages.is_empty());
        if has_more {
            break;
        }
        messages.push(message);
    }
    if backward {
        messages.reverse();
    }
    if let Some(first) = messages.iter().position(|message| !message.calls.is_empty()) {
        add_results(source.past(Some(messages[first].seq), false)?, &mut messages[first..])?;
    }
    Ok(Conversation { messages, has_more })
}

/// The events that a person in the conversation has seen.
struct Source<'a, 'l, 'r> {
    ledger: &'a Ledger<'l, 'r>,
    path: Option<Path>,
}

impl Source<'_, '_, '_> {
    /// Those on one side of a position, the nearest first. Without one, they come from the end.
    fn past(
        &self,
        seq: Option<Seq>,
        backward: bool,
    ) -> Result<impl Iterator<Item = Result<LoggedEvent>>> {
        if let Some(Path(positions)) = &self.path {
            let (before, after) = self.split(positions, seq)?;
            let side = if backward {
                Either::Left(before.iter().rev())
            } else {
                Either::Right(after.iter())
            };
            return Ok(Either::Left(path::events(self.ledger, side.copied())));
        }
        let (last, Seq(seq)) = (self.ledger.head.last_seq, seq.unwrap_or(Seq(u64::MAX)));
        let span = if backward {
            1..=last.min(seq.saturating_sub(1))
        } else {
            seq.saturating_add(1)..=last
        };
        let only = Selection { viewer: Some(Viewer::default()), ..Selection::default() };
        let events = stored::events(self.ledger, span, backward, 128)?;
        Ok(Either::Right(events.filter_map(move |event| match event {
            Ok(event) => only.shows(&event).then(|| Ok(only.trim(event))),
            failed => Some(failed),
        })))
    }

    /// A path's two sides of a position. It may have that as an alias, which is the next in the log,
    /// or have lost it.
    fn split<'p>(&self, positions: &'p [u64], seq: Option<Seq>) -> Result<(&'p [u64], &'p [u64])> {
        let Some(Seq(seq)) = seq else { return Ok((positions, &[])) };
        let mut later = Vec::from_iter(positions.iter().copied().zip(0..).filter(|it| it.0 >= seq));
        later.sort_unstable();
        let near = path::events(self.ledger, later.iter().take(16).map(|it| it.0));
        for (event, (_, at)) in near.zip(&later) {
            if event?.seq.0 == seq {
                return Ok((&positions[..*at], &positions[at + 1..]));
            }
        }
        Ok(positions.split_at(positions.iter().rposition(|it| *it < seq).map_or(0, |at| at + 1)))
    }
}

/// `None` for an event that has only results, thoughts or a framework's bookkeeping.
fn message(event: &LoggedEvent) -> Option<ChatMessage> {
    let (gist, is_result) = (Gist::of(event), !event.results.is_empty());
    if is_bookkeeping(event) || (is_result && !is_a_frameworks(event) && gist.calls.is_empty()) {
        return None;
    }
    let (mut texts, mut files) = (Vec::new(), Vec::new());
    for part in parts(event) {
        match part {
            Part::Text(text) if !text.is_empty() => texts.push(text),
            Part::File(found) if !is_result => files.push(file(found)),
            _ => {}
        }
    }
    let calls = Vec::from_iter(gist.calls.into_iter().map(|call| ChatCall {
        id: call.id.to_owned(),
        tool: call.tool.to_owned(),
        arguments: Json::parse(&call.arguments).unwrap_or_else(|_| call.arguments.into()),
        result: None,
    }));
    let role = match gist.role {
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::System => "system",
    };
    (!(texts.is_empty() && calls.is_empty() && files.is_empty())).then(|| ChatMessage {
        seq: event.seq,
        role: role.to_owned(),
        author: event.author.clone(),
        timestamp: event.timestamp.unwrap_or_default(),
        text: texts.join("\n"),
        calls,
        files,
    })
}

fn file(File { name, media_type, data }: File) -> ChatFile {
    // A framework may write the alphabet for URLs, and JSON may escape a slash.
    let digit = |byte: &u8| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        b'=' | b'\\' => None,
        _ => Some(*byte),
    };
    let data = match data {
        Data::Bytes(bytes) => Some(bytes.to_vec()),
        Data::Base64(text) => BASE64_STANDARD_NO_PAD
            .decode(Vec::from_iter(text.as_bytes().iter().filter_map(digit)))
            .ok(),
        Data::Elsewhere => None,
    };
    ChatFile { name, media_type, data: data.map(Bytes::from) }
}

/// `later` has the events after the first message. A result belongs to the latest call with its id.
fn add_results(
    later: impl Iterator<Item = Result<LoggedEvent>>,
    messages: &mut [ChatMessage],
) -> Result<()> {
    let ids = |message: &ChatMessage, at| {
        Vec::from_iter(message.calls.iter().map(|it| (it.id.clone(), at)))
    };
    let mut callers = std::collections::HashMap::<_, _>::from_iter(ids(&messages[0], 0));
    let (mut reached, mut beyond) = (1, 0);
    for event in later {
        let event = event?;
        let results = if event.results.is_empty() { Vec::new() } else { Gist::of(&event).results };
        let mut answered = None;
        for (id, text) in results {
            let Some(message) = callers.get(id).map(|at| &mut messages[*answered.insert(*at)])
            else {
                continue;
            };
            message
                .calls
                .iter_mut()
                .filter(|it| it.id == id)
                .for_each(|it| it.result = Some(text.clone()));
        }
        if let Some(at) = answered {
            let files = parts(&event).into_iter().filter_map(|part| match part {
                Part::File(found) => Some(file(found)),
                _ => None,
            });
            messages[at].files.extend(files);
        }
        if messages.get(reached).is_some_and(|next| next.seq == event.seq) {
            callers.extend(ids(&messages[reached], reached));
            reached += 1;
        } else if reached == messages.len() {
            for call in &event.calls {
                callers.remove(&call.id);
            }
            beyond += 1;
            let is_open = |at: &usize| messages[*at].calls.iter().any(|it| it.result.is_none());
            if beyond == RESULTS_MAX_DISTANCE || !callers.values().any(is_open) {
                break;
            }
        }
    }
    Ok(())
}
