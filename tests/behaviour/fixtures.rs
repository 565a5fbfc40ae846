//! Short ways to fill a session, and to look at it.

use std::ops::RangeInclusive;
use std::time::Duration;

use longlog::{
    Append, CompactionPolicy, Error, Event, Json, LoggedEvent, NewSession, Plan, Read, Result,
    Search, Seq, Session, State, Store, SummarizerError,
};

use crate::support::Site;

pub const KEY: (&str, &str, &str) = ("shop", "ann", "chat");
pub const SECOND: Duration = Duration::from_secs(1);
pub const LEASE: Duration = Duration::from_secs(30);

/// Asserts that a result is an error of some pattern.
macro_rules! assert_refused {
    ($result:expr, $($pattern:tt)*) => {{
        let error = $result.err();
        let expected = stringify!($($pattern)*);
        assert!(matches!(&error, Some($($pattern)*)), "expected {expected}, got {error:?}");
    }};
}
pub(crate) use assert_refused;

/// A store with one empty session.
pub fn start(site: &Site) -> Result<(Store, Session)> {
    let store = site.open()?;
    let session = store.session_or_create(KEY)?;
    Ok((store, session))
}

/// A store with one empty session that keeps its history.
pub fn start_keeping(site: &Site) -> Result<(Store, Session)> {
    let store = site.open()?;
    let session = store.create_session(KEY, NewSession::default().keep_history(true))?;
    Ok((store, session))
}

/// The positions that a query finds, the best first.
pub fn found(session: &Session, query: &str) -> Result<Vec<u64>> {
    Ok(session.search(&Search::new(query))?.iter().map(|hit| hit.seq.0).collect())
}

#[track_caller]
pub fn assert_sound(store: &Store) {
    assert_eq!(store.verify(|_| {}).map(|report| report.problems), Ok(Vec::new()));
}

/// An event with this id and this text.
pub fn say(id: &str) -> Event {
    Event::text("agent", id).id(id)
}

/// Appends what the user says.
pub fn tell(session: &Session, texts: &[&str]) -> Result<()> {
    session.append(texts.iter().map(|text| Event::text("user", text)).collect::<Append>()).map(drop)
}

/// Events `e1`, `e2` and so on, of one invocation that is named after the first.
pub fn chatter(numbers: RangeInclusive<u64>) -> Append {
    let invocation = format!("from-{}", numbers.start());
    numbers.map(|n| say(&format!("e{n}")).invocation(&invocation)).collect()
}

/// A question, a call, its result and an answer.
pub fn turn(number: u64) -> Append {
    let events = [
        Event::text("user", &format!("Where is order {number}?")),
        Event::text("agent", "Looking it up.").call("lookup"),
        Event::text("tool", "In transit.").result("lookup").set("order", number),
        Event::text("agent", "It is on its way."),
    ];
    events.into_iter().map(|event| event.invocation(format!("turn-{number}"))).collect()
}

/// Always due, with no overlap.
pub fn retaining(events: usize) -> CompactionPolicy {
    let mut policy = CompactionPolicy::default();
    (policy.event_retention_size, policy.overlap_size) = (events, 0);
    policy.token_threshold = Some(1);
    policy
}

/// A summarizer that lists the positions that it was given.
pub fn listing(plan: &Plan) -> Result<String, SummarizerError> {
    Ok(format!("{:?}", seqs(&plan.events)))
}

/// Compacts all but some events, and returns the range of each summary that it wrote.
pub fn compact(session: &Session, retained: usize) -> Result<Vec<(u64, u64)>> {
    let done = session.compact_with(&retaining(retained), &listing)?;
    Ok(done.iter().map(|each| (each.first_seq.0, each.last_seq.0)).collect())
}

pub fn plan(session: &Session, policy: &CompactionPolicy) -> Result<Plan> {
    Ok(session.plan_compaction(policy)?.expect("a compaction is due"))
}

pub fn seqs(events: &[LoggedEvent]) -> Vec<u64> {
    events.iter().map(|event| event.seq.0).collect()
}

pub fn events(session: &Session, read: Read) -> Result<Vec<LoggedEvent>> {
    session.events(read).collect()
}

/// The positions that are stored.
pub fn stored(session: &Session) -> Result<Vec<u64>> {
    Ok(seqs(&events(session, Read::all())?))
}

/// The positions in the unfiltered context.
pub fn shown(session: &Session) -> Result<Vec<u64>> {
    Ok(seqs(&session.context_keeping(0)?.events))
}

/// How many records of a kind the store holds.
pub fn records(store: &Store, kind: &str) -> Result<u64> {
    let stats = store.stats(0)?;
    Ok(stats.records.iter().find(|each| each.kind == kind).map_or(0, |each| each.count))
}

pub fn json(text: &str) -> Json {
    Json::parse(text).expect("valid JSON")
}

pub fn state(text: &str) -> State {
    json(text).decode().expect("a JSON object")
}

pub fn pruned(requested: u64, oldest: u64) -> Option<Error> {
    Some(Error::Pruned { requested: Seq(requested), oldest: Seq(oldest) })
}
