//! The answers to the tools by which an agent looks into its history.

use std::collections::BTreeMap;
use std::time::SystemTime;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::{Value, json};

use crate::api::session::Session;
use crate::api::store::Store;
use crate::dialect::json::Object;
use crate::dialect::recalled::{READ, SEARCH};
use crate::render::{clip, recall, speaker, time};
use crate::rules::log::read::Read;
use crate::rules::log::selection::Viewer;
use crate::rules::path::Path;
use crate::rules::recall::hit::Hit;
use crate::rules::recall::page::FIRST_PAGE;
use crate::rules::recall::request::Search;
use crate::rules::recall::scope::Others;
use crate::types::error::{Error, Result};
use crate::types::event::{LoggedEvent, Seq};
use crate::types::json::Json;
use crate::types::limits;
use crate::types::policy::Policy;
use crate::types::session::SessionInfo;

const PAGES_MAX: usize = 10;
const NEIGHBOUR_CHARS: usize = 200;
/// About 2,000 tokens.
const READ_MAX_CHARS: usize = 8000;
/// What an event takes of that, beside its text.
const EVENT_CHARS: usize = 80;
/// A read from a hit's offset begins so far before its snippet.
const LEAD_CHARS: usize = 1000;

/// Recall.
impl Session {
    /// Answers a model's call of a [`RecallTool`](crate::RecallTool) with what this agent may see.
    /// `arguments` is the JSON that the model wrote.
    ///
    /// Arguments that make no sense, and an outage, give `{"error": …}` in words for the model.
    pub fn recall(&self, viewer: Viewer, tool: &str, arguments: &str) -> Result<Json> {
        Recall { reach: Reach::Around(self, Others::default()), viewer }.answer(tool, arguments)
    }

    /// As [`Session::recall`], for an agent whose history passes through a filter. Of the user's other
    /// sessions it is shown only these, each up to the position that its filter has let through.
    pub fn recall_within(
        &self,
        others: BTreeMap<String, Seq>,
        viewer: Viewer,
        tool: &str,
        arguments: &str,
    ) -> Result<Json> {
        let others = Others { is_limited: true, through: others };
        Recall { reach: Reach::Around(self, others), viewer }.answer(tool, arguments)
    }

    /// Whether its agents' tools look into the user's other sessions too.
    pub fn recalls_across_sessions(&self) -> Result<bool> {
        let policy = self.store.options().overrides().over(stored_policy(&self.info()?));
        Ok(Others::are_open_to(self.key(), &policy))
    }
}

pub(crate) struct Recall<'a> {
    pub reach: Reach<'a>,
    pub viewer: Viewer,
}

/// The sessions that the tools look into.
pub(crate) enum Reach<'a> {
    /// An agent's own, and others as far as its policy says.
    Around(&'a Session, Others),
    /// All of a user's, for a client that has none of its own.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code, reason = "only MCP's clients have none"))]
    User { store: &'a Store, app: &'a str, user: &'a str },
}

impl Recall<'_> {
    pub fn answer(&self, tool: &str, arguments: &str) -> Result<Json> {
        let arguments = Arguments(Object::parse(arguments.as_bytes()).unwrap_or_default());
        let answer = match tool {
            SEARCH => self.search(&arguments),
            READ => self.read(&arguments),
            _ => Err(Error::invalid(format!("there is no tool {tool:?}"))),
        };
        match answer {
            Err(error @ (Error::Invalid { .. } | Error::Unavailable { .. })) => {
                Json::encode(&json!({"error": error.to_string()}))
            }
            answer => Json::encode(&answer?),
        }
    }

    fn search(&self, arguments: &Arguments) -> Result<Value> {
        let (since, until) = (arguments.time("since")?, arguments.time("until")?);
        if since.zip(until).is_some_and(|(since, until)| until <= since) {
            return Err(Error::invalid("until is left out, so it must be later than since"));
        }
        let query = arguments.0.text("query").or(since.or(until).map(|_| String::new()));
        let query = query.ok_or_else(|| Error::invalid("query is missing"))?;
        let page = (arguments.number("page", Some(1))? as usize).clamp(1, PAGES_MAX);
        // Always as many, so that each page is a part of the same list.
        let mut search =
            Search::new(clip(&query, limits::QUERY_MAX_BYTES / 4)).limit(FIRST_PAGE * PAGES_MAX);
        search.around = usize::from(!search.query.is_empty());
        (search.only.viewer, search.only.since, search.only.until) =
            (Some(self.viewer.clone()), since, until);
        let hits = match &self.reach {
            Reach::Around(own, others) => {
                own.search_with(own.recalls_across_sessions()?.then(|| others.clone()), &search)?
            }
            Reach::User { store, app, user } => {
                store.search_with(app, user, Some(Others::default()), &search)?
            }
        };
        let shown = hits.iter().skip((page - 1) * FIRST_PAGE).take(FIRST_PAGE);
        let mut answer = json!({"hits": Vec::from_iter(shown.map(|hit| self.found(hit)))});
        if hits.len() > page * FIRST_PAGE {
            answer["next_page"] = (page + 1).into();
        }
        Ok(answer)
    }

    fn found(&self, hit: &Hit) -> Value {
        let mut found = dated_entry(&hit.event, &hit.snippet);
        found["offset"] = hit.offset.saturating_sub(LEAD_CHARS).into();
        if !self.is_own(&hit.session) {
            found["session"] = hit.session.clone().into();
        }
        if hit.by_meaning {
            found["by_meaning"] = true.into();
        }
        if let Some(first) = hit.summary_from {
            found["summarizes_from"] = first.0.into();
        }
        for neighbour in &hit.around {
            let text = clip(&recall::searchable(neighbour), NEIGHBOUR_CHARS);
            if !text.is_empty() {
                found[if neighbour.seq < hit.seq { "before" } else { "after" }] =
                    entry(neighbour, &text);
            }
        }
        found
    }

    fn is_own(&self, id: &str) -> bool {
        matches!(&self.reach, Reach::Around(own, _) if own.key().id == id)
    }

    fn read(&self, arguments: &Arguments) -> Result<Value> {
        let (first, last) =
            (arguments.number("first_seq", None)?, arguments.number("last_seq", None)?);
        if first > last {
            return Err(Error::invalid("first_seq must not be greater than last_seq"));
        }
        let offset = arguments.number("offset", Some(0))? as usize;
        let other = arguments.0.text("session").filter(|id| !(id.is_empty() || self.is_own(id)));
        let (session, through) = match (&self.reach, &other) {
            (Reach::Around(own, _), None) => ((*own).clone(), Seq(u64::MAX)),
            (_, Some(id)) => {
                self.open(id)?.ok_or_else(|| Error::invalid("there is no such session"))?
            }
            (Reach::User { .. }, None) => return Err(Error::invalid("session is missing")),
        };
        let mut answer =
            read_history(&session, &self.viewer, Seq(first), through.min(Seq(last)), offset)?;
        if let Some(id) = other {
            answer.get_mut("next").into_iter().for_each(|next| next["session"] = id.clone().into());
            answer["session"] = id.into();
        }
        Ok(answer)
    }

    /// Another session, and the last position that may be shown of it. One that is hidden is as
    /// one that does not exist.
    fn open(&self, id: &str) -> Result<Option<(Session, Seq)>> {
        let (store, app, user, others) = match &self.reach {
            Reach::Around(own, _) if !own.recalls_across_sessions()? => return Ok(None),
            Reach::Around(own, others) => (&own.store, &*own.key().app, &*own.key().user, others),
            Reach::User { store, app, user } => (*store, *app, *user, &Others::default()),
        };
        let info = match store.attach((app, user, id), None).info() {
            Err(Error::SessionNotFound { .. } | Error::LimitExceeded { .. }) => return Ok(None),
            info => info?,
        };
        let through = others.reach(id, &stored_policy(&info), &info.labels);
        Ok(through.map(|through| (store.attach(info.key, info.incarnation), through)))
    }
}

fn stored_policy(info: &SessionInfo) -> Policy {
    info.policy.unwrap_or_default().over(Policy::default())
}

/// What a model wrote.
struct Arguments<'a>(Object<'a>);

impl Arguments<'_> {
    /// Models also write 7 as 7.0 and as "7".
    fn number(&self, name: &str, default: Option<u64>) -> Result<u64> {
        let parse = |text: String| text.trim().parse::<f64>().ok().filter(|it| it.is_finite());
        let given = self.0.text(&name.replace('_', "")).map(|text| Some(parse(text)? as u64));
        let number = given.unwrap_or(default).map(|number| number.min(1 << 62));
        number.ok_or_else(|| Error::invalid(format!("{name} must be a whole number")))
    }

    fn time(&self, name: &str) -> Result<Option<SystemTime>> {
        let parse = |text: &str| {
            // The calendar's last day has no timestamp, and a model may give it for "no end".
            let at = |it: DateTime| Offset::UTC.to_timestamp(it).unwrap_or(Timestamp::MAX);
            let in_utc = || text.parse().ok().map(at);
            let time =
                text.parse::<Timestamp>().ok().or_else(in_utc).and_then(|it| it.try_into().ok());
            let form = "an ISO date or time, such as 2025-03-04 or 2025-03-04T14:30Z";
            time.ok_or_else(|| Error::invalid(format!("{name} must be {form}")))
        };
        self.0
            .text(name)
            .as_deref()
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(parse)
            .transpose()
    }
}

/// `offset` is in characters of the first event's text.
fn read_history(
    session: &Session,
    viewer: &Viewer,
    first: Seq,
    last: Seq,
    offset: usize,
) -> Result<Value> {
    const EVENTS_MAX: usize = READ_MAX_CHARS / EVENT_CHARS + 1;
    let mut read = Read::from_seq(first).to(last).limit(EVENTS_MAX as u64);
    (read.skip_pruned, read.only.viewer) = (true, Some(viewer.clone()));
    if let Some(Path(positions)) = &session.path {
        let within = positions.iter().copied().map(Seq).filter(|seq| (first..=last).contains(seq));
        read = Read::at(within.k_smallest(EVENTS_MAX));
    }
    let page = session.read(&read)?;
    let (mut events, mut room) = (Vec::new(), READ_MAX_CHARS);
    let is_cut = page.events.len() == EVENTS_MAX;
    let after = page.events.last().filter(|_| is_cut).map(|event| event.seq.0 + 1);
    let rest = page.next.and_then(|rest| rest.from.or(rest.at.first().copied()));
    let mut next = rest.map(|seq| seq.0).or(after).map(|seq| (seq, 0));
    for event in &page.events {
        let text = recall::searchable(&event.dialect().shown(event));
        let skipped = if event.seq == first { offset } else { 0 };
        let mut chars = text.chars().skip(skipped);
        let part: String = chars.by_ref().take(room.saturating_sub(EVENT_CHARS)).collect();
        let (taken, has_more) = (part.chars().count(), chars.next().is_some());
        if taken > 0 {
            room = room.saturating_sub(taken + EVENT_CHARS);
            events.push(dated_entry(event, &part));
        }
        if has_more {
            next = Some((event.seq.0, skipped + taken));
            break;
        }
    }
    let mut answer = json!({"events": events});
    if let Some((seq, offset)) = next.filter(|(seq, _)| *seq <= last.0) {
        answer["next"] = json!({"first_seq": seq, "last_seq": last, "offset": offset});
    }
    if page.session.pruned_events > 0 && first < page.session.unbroken_from {
        let kept = page.session.unbroken_from;
        answer["note"] =
            format!("Most events before {kept} were deleted, and live on in summaries.").into();
    }
    Ok(answer)
}

/// A redaction finds the answers that quote an event by its `seq`.
fn entry(event: &LoggedEvent, text: &str) -> Value {
    json!({"seq": event.seq, "author": clip(speaker(event), NEIGHBOUR_CHARS), "text": text})
}

fn dated_entry(event: &LoggedEvent, text: &str) -> Value {
    let mut entry = entry(event, text);
    entry["time"] = event.timestamp.and_then(time).map(|time| time.to_string()).into();
    entry
}
