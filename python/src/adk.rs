//! What the ADK service reads and writes, each in one call, with events as ADK's JSON.

use std::collections::{BTreeMap, BTreeSet};

use longlog::{
    Append, Appended, Bytes, Error, Event, Hit, Json, LoggedEvent, NewSession, Prompt, PromptItem,
    Read, Result, Search, Seq, Session, SessionInfo, State, StateDelta, Store, Viewer, adk, limits,
};
use pyo3::prelude::*;

use crate::call::Call;
use crate::from_python::Key;
use crate::to_python::records;

/// An event's JSON, its state delta as the state is to hold it (the two differ for bytes), and its
/// standing keys.
pub type Encoded = (Vec<u8>, Option<Vec<u8>>, Vec<String>);
/// A position, and the JSON of the event there.
type Numbered = (Seq, Bytes);

pub struct AdkPage {
    session: SessionInfo,
    updated: f64,
    state: Option<State>,
    events: Vec<Numbered>,
    /// From its target to its marker, each rewind that the store made and ADK cannot follow.
    foreign_rewinds: Vec<(Seq, Seq)>,
    has_rewind: bool,
    next_seq: Option<Seq>,
}

struct AdkSummary {
    first_seq: Seq,
    last_seq: Seq,
    heading: String,
    /// Its text, by the branch that may read each part.
    branches: BTreeMap<String, String>,
}

struct AdkWorkingSet {
    session: SessionInfo,
    updated: f64,
    state: State,
    summaries: Vec<AdkSummary>,
    /// The session's own state as of the newest summary.
    snapshot: State,
    pinned: Vec<Numbered>,
    events: Vec<Numbered>,
    covered_invocations: BTreeSet<String>,
}

/// What the store would have a prompt show.
pub struct AdkPrompt {
    covered_seq: Seq,
    /// The ids of the events.
    shown: BTreeSet<String>,
    /// Those of them that a summary covers.
    covered: Vec<Numbered>,
    bridges: BTreeMap<String, String>,
    /// The calls with no result and none to come.
    lost_calls: BTreeSet<String>,
}

records! {
    AdkPage { session, updated, state, events, foreign_rewinds, has_rewind, next_seq }
    AdkSummary { first_seq, last_seq, heading, branches }
    AdkWorkingSet { session, updated, state, summaries, snapshot, pinned, events, covered_invocations }
    AdkPrompt { covered_seq, shown, covered, bridges, lost_calls }
}

#[pyclass(frozen, module = "longlog._native")]
pub struct AdkSession(pub Session);

#[pymethods]
impl AdkSession {
    fn append(&self, events: Vec<Encoded>, expected: u64) -> Call {
        Call::on(&self.0, move |session| {
            session.append(Append::from(decode(&events)?).expect(Seq(expected))).map(positions)
        })
    }

    /// One page. A read without an end is the first, and also gives the state.
    fn read(&self, from_seq: u64, to_seq: Option<u64>, tail: Option<u64>) -> Call {
        let mut read = Read::from_seq(Seq(from_seq));
        (read.to, read.tail) = (to_seq.map(Seq), tail);
        (read.with_state, read.skip_pruned) = (to_seq.is_none(), true);
        Call::on(&self.0, move |session| page(session, &read))
    }

    /// Without rewound events and their markers, which together change nothing.
    fn working_set(&self) -> Call {
        Call::on(&self.0, |session| {
            let mut set = session.lean_working_set()?;
            let snapshot = set.summaries.last_mut().map(|newest| std::mem::take(&mut newest.state));
            let summaries = set.summaries.into_iter().map(|each| AdkSummary {
                first_seq: each.first_seq,
                last_seq: each.last_seq,
                heading: each.heading(),
                branches: each.by_branch(),
            });
            Ok(AdkWorkingSet {
                updated: longlog::import::update_time(&set.session),
                session: set.session,
                state: set.state,
                summaries: summaries.collect(),
                snapshot: snapshot.unwrap_or_default(),
                pinned: numbered(set.pinned.into_iter().filter(LoggedEvent::is_live))?,
                events: numbered(set.events.into_iter().filter(LoggedEvent::is_live))?,
                covered_invocations: set.covered_invocations,
            })
        })
    }
}

pub fn prompt(prompt: Prompt) -> Result<AdkPrompt> {
    let (mut events, mut lost_calls) = (BTreeMap::new(), BTreeSet::new());
    for item in prompt.items {
        match item {
            PromptItem::Event { event } => drop(events.insert(event.seq, event)),
            PromptItem::NoResult { call, text } if text == PromptItem::stand_in(false) => {
                lost_calls.extend([call])
            }
            _ => {}
        }
    }
    let covered_seq = prompt.session.covered_seq;
    Ok(AdkPrompt {
        covered_seq,
        shown: events.values().map(|event| event.id.clone()).collect(),
        covered: numbered(events.into_values().filter(|event| event.seq <= covered_seq))?,
        bridges: prompt.bridges,
        lost_calls,
    })
}

/// Whether even the root agent is shown nothing of a branch.
#[pyfunction]
pub fn is_private_branch(branch: &str) -> bool {
    !Viewer::default().sees_branch(branch)
}

pub fn create(store: &Store, key: Key, state: &[u8]) -> Result<AdkPage> {
    let new = NewSession::default().state(delta(state)?).keep_history(true);
    page(&store.create_session(key, new)?, &Read::all().limit(0).with_state())
}

/// An app's or a user's sessions in ADK's order. They come as a JSON array, which Python reads in
/// one call, of `[time of update, user, id, incarnation, last position, state]`.
pub fn list(store: &Store, app: &str, user: Option<String>) -> Result<String> {
    let listed = store.sessions_with_state(app, user.as_deref())?;
    let mut rows =
        Vec::from_iter(listed.sessions.iter().zip(&listed.states).map(|(info, state)| {
            (
                longlog::import::update_time(info),
                &info.key.user,
                &info.key.id,
                info.incarnation.0,
                info.last_seq,
                state,
            )
        }));
    rows.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| (a.1, a.2).cmp(&(b.1, b.2))));
    serde_json::to_string(&rows).map_err(|error| Error::Invalid { reason: error.to_string() })
}

/// What a user's sessions have for a query, but for their isolated tasks.
pub fn memories(
    store: &Store,
    app: &str,
    user: &str,
    query: &str,
    limit: usize,
) -> Result<Vec<Hit>> {
    // ADK searches for the user's whole message, however long.
    let query: String = query.chars().take(limits::QUERY_MAX_BYTES / 4).collect();
    let mut search = Search::new(query).limit(limit);
    search.only.viewer = Some(Viewer::default());
    store.search(app, user, &search)
}

pub fn decode(events: &[Encoded]) -> Result<Vec<Event>> {
    let events = events.iter().map(|(json, state_delta, standing)| {
        let mut event = adk::event_from_json(text(json)?)?;
        event.standing.clone_from(standing);
        if let Some(state_delta) = state_delta {
            event.state_delta = delta(state_delta)?;
        }
        Ok(event)
    });
    events.collect()
}

pub fn positions(appended: Appended) -> Vec<Seq> {
    appended.positions.into_iter().map(|position| position.seq).collect()
}

fn page(session: &Session, read: &Read) -> Result<AdkPage> {
    let page = session.read(read)?;
    let foreign = page.events.iter().filter(|event| event.content_type != adk::CONTENT_TYPE);
    Ok(AdkPage {
        foreign_rewinds: foreign.filter_map(|event| Some((event.rewinds_to?, event.seq))).collect(),
        has_rewind: page.events.iter().any(|event| event.rewinds_to.is_some()),
        next_seq: page.next.and_then(|next| next.from),
        updated: longlog::import::update_time(&page.session),
        session: page.session,
        state: page.state,
        events: numbered(page.events)?,
    })
}

fn numbered(events: impl IntoIterator<Item = LoggedEvent>) -> Result<Vec<Numbered>> {
    let events = events.into_iter().map(|event| match event.content_type.as_str() {
        // Python is about to parse it, so checking it here would only cost time.
        adk::CONTENT_TYPE => Ok((event.seq, event.event.payload)),
        _ => Ok((event.seq, adk::event_to_json(&event)?.to_string().into())),
    });
    events.collect()
}

fn delta(json: &[u8]) -> Result<StateDelta> {
    Json::parse(text(json)?)?.decode()
}

pub fn text(json: &[u8]) -> Result<&str> {
    str::from_utf8(json).map_err(|error| Error::Invalid { reason: error.to_string() })
}
