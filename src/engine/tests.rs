//! What can be seen only at the seam: how much an operation reads, and whom a commit holds up.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::time::SystemTime;

use bytes::Bytes;

use super::Engine;
use super::operations::Perform;
use crate::backend::{self, Backend, Change, Consistency, Outcome, Reader, Scan};
use crate::format::Row;
use crate::format::key::{Key, KeyRange, Space};
use crate::format::record::Stage;
use crate::rules::compaction::commit::Compacted;
use crate::rules::session::listing::SessionQuery;
use crate::rules::session::target::Target;
use crate::service::lifecycle::{Expiry, Publication};
use crate::service::{App, Visible, operations as op};
use crate::system::lock::Mutex;
use crate::types::append::{Append, Appended};
use crate::types::checkpoint::{Checkpoint, Step};
use crate::types::clock::{Clock, from_micros};
use crate::types::error::{Error, Result};
use crate::types::event::{Event, Seq};
use crate::types::location::Location;
use crate::types::options::Options;
use crate::types::policy::CompactionPolicy;
use crate::types::session::{NewSession, SessionKey};
use crate::types::state::State;

/// A store in memory, and the controls of the probe that it is seen through.
fn start() -> (Arc<Engine>, Arc<Controls>) {
    struct Frozen;
    impl Clock for Frozen {
        fn now(&self) -> SystemTime {
            from_micros(1 << 50)
        }
    }
    let options = Options { clock: Some(Arc::new(Frozen)), ..Options::lean() };
    let controls = Arc::<Controls>::default();
    let memory = backend::open(&Location::Memory, &options).unwrap();
    (
        Engine::start(
            Arc::new(Probe(memory, Arc::clone(&controls))),
            &options,
            crate::types::opening::Opening::new(&options),
        ),
        controls,
    )
}

fn create(engine: &Engine, id: impl ToString) -> Target {
    let key = ("shop", "ann", id.to_string()).into();
    engine
        .establish(
            &Target::published(&key, Some(engine.nonce())),
            &NewSession::default().keep_history(false),
        )
        .unwrap();
    Target::published(&key, None)
}

fn append(engine: &Engine, session: &Target, append: Append) -> Result<Appended> {
    append.perform(engine, session)
}

/// Commits the next window that is due.
fn compact(
    engine: &Engine,
    session: &Target,
    policy: &CompactionPolicy,
) -> Result<Option<Compacted>> {
    let plan = op::PlanCompaction { policy: policy.into(), with_text: false, path: None }
        .perform(engine, session)?;
    let commit = plan.map(|plan| op::CommitCompaction {
        ticket: plan.ticket,
        text: "text".into(),
        branches: Default::default(),
        keep_history: None,
    });
    commit.map(|commit| commit.perform(engine, session)).transpose()
}

fn state(engine: &Engine, session: &Target) -> Result<State> {
    op::GetState { at: None }.perform(engine, session)
}

fn shown(engine: &Engine, session: &Target) -> Result<usize> {
    Ok(op::GetContext {
        policy: Options::lean().overrides(),
        at: None,
        with_prompt: true,
        whole: true,
    }
    .perform(engine, session)?
    .events
    .len())
}

#[test]
fn a_turn_reads_as_much_of_a_long_session_as_of_a_short_one() -> Result<()> {
    let (engine, controls) = start();
    let policy =
        CompactionPolicy { compaction_interval: 1, max_summaries: 1, ..Default::default() };
    let cost_after = |events: usize| {
        let session = create(&engine, events);
        let grow = |numbers: std::ops::Range<usize>| {
            let event = |n: usize| {
                Event::text("agent", "text").invocation(format!("{:05}", n / 4)).set("n", 1)
            };
            append(&engine, &session, numbers.map(event).collect())?;
            while compact(&engine, &session, &policy)?.is_some() {}
            Ok(())
        };
        grow(0..events)?;
        controls.reading(|| {
            assert_eq!(shown(&engine, &session)?, 20);
            state(&engine, &session)?;
            op::GetWorkingSet.perform(&engine, &session)?;
            grow(events..events + 4)
        })
    };
    let (short, long) = (cost_after(100)?, cost_after(100_000)?);
    assert_eq!(long.len(), short.len());
    let [short, long] = [short, long].map(|rows| rows.iter().map(|row| row.1.len()).sum::<usize>());
    // Larger numbers take more bytes to write down.
    assert!(long * 4 <= short * 5, "{short} bytes, and then {long}");
    Ok(())
}

#[test]
fn abandoning_ten_times_the_invocations_reads_ten_times_as_much() -> Result<()> {
    let reads = |invocations: usize| {
        let (engine, controls) = start();
        let session = create(&engine, "chat");
        for id in (0..invocations).map(|number| number.to_string()) {
            let steps = [Step::Began, Step::Paused { reason: "approval".into() }];
            let turn = Append::from(Event::default().invocation(&id));
            append(
                &engine,
                &session,
                steps
                    .into_iter()
                    .fold(turn, |turn, step| turn.checkpoint(Checkpoint::new(&id, step))),
            )?;
        }
        while compact(&engine, &session, &CompactionPolicy::default())?.is_some() {}
        let expiry = Expiry { abandon_after: Some(Default::default()), ..Expiry::default() };
        let rows = controls.reading(|| {
            engine.expire(&expiry).map(|it| assert_eq!(it.abandoned.len(), invocations))
        })?;
        Ok::<_, Error>(rows.len())
    };
    let (few, many) = (reads(60)?, reads(600)?);
    assert!(many < 15 * few, "{few} rows, and then {many}");
    Ok(())
}

#[test]
fn a_page_of_a_listing_reads_only_its_own_entries_and_heads() -> Result<()> {
    let (engine, controls) = start();
    for id in 0..5000 {
        append(&engine, &create(&engine, id), Event::default().into())?;
    }
    let mut query = SessionQuery::app("shop").page_size(50);
    for _ in 0..3 {
        let rows = controls
            .reading(|| query.perform(&engine, &Visible).map(|page| query.after = page.next))?;
        let count = |space| rows.iter().filter(|(key, _)| key.space() == Some(space)).count();
        assert_eq!((count(Space::Listing), count(Space::Head), rows.len()), (51, 50, 101));
    }
    Ok(())
}

#[test]
fn busy_sessions_seldom_move_in_the_listings_and_a_page_reads_few_of_them() -> Result<()> {
    let (engine, controls) = start();
    let sessions = Vec::from_iter((0..1000).map(|id| create(&engine, id)));
    let round = |sessions: &[Target]| {
        let two = || Append::from(vec![Event::default(); 2]);
        sessions.iter().try_for_each(|session| append(&engine, session, two()).map(drop))
    };
    let entries = || engine.pages(Space::Listing.range()).collect::<Result<Vec<_>>>();
    round(&sessions[..2])?;
    let before = entries()?;
    round(&sessions[..2])?;
    assert_eq!(entries()?, before);

    round(&sessions)?;
    let page = || SessionQuery::app("shop").page_size(50).perform(&engine, &Visible).map(drop);
    let rows = controls.reading(page)?;
    assert_eq!(rows.iter().filter(|(key, _)| key.space() == Some(Space::Head)).count(), 350);
    Ok(())
}

/// A backend commits all or nothing, so no crash can part what is in one commit.
#[test]
fn an_append_a_summary_and_a_rewind_are_one_commit_each() -> Result<()> {
    let (engine, controls) = start();
    let commits = || controls.commits.swap(0, Ordering::Relaxed);
    let session = create(&engine, "chat");
    assert_eq!(commits(), 1);

    let event = Event::default().invocation("other").set("own", 1).set("user:u", 1).set("app:a", 1);
    let batch = Append::from(vec![event; 22]).checkpoint(Checkpoint::new("run", Step::Began));
    append(&engine, &session, batch)?;
    assert_eq!(commits(), 1);

    let policy = CompactionPolicy { compaction_interval: 1, overlap_size: 0, ..Default::default() };

    assert_eq!((compact(&engine, &session, &policy)?.unwrap().pruned_events, commits()), (2, 1));

    op::Rewind { before: Seq(3).into(), marker: "marker".into() }.perform(&engine, &session)?;
    assert_eq!(commits(), 1);
    Ok(())
}

#[test]
fn a_stalled_append_holds_up_no_other_session() -> Result<()> {
    let (engine, controls) = start();
    let (stalled, other) = (create(&engine, "stalled"), create(&engine, "other"));
    let setting = |key| Append::from(Event::default().set(key, true));
    let gate = Arc::new(Barrier::new(2));
    *controls.next_commit_waits.lock() = Some(Arc::clone(&gate));
    std::thread::scope(|scope| {
        scope.spawn(|| append(&engine, &stalled, setting("app:a")).unwrap());
        gate.wait();
        let meanwhile =
            append(&engine, &other, setting("app:b")).and_then(|_| state(&engine, &stalled));
        gate.wait();
        assert_eq!(Vec::from_iter(meanwhile.unwrap().into_keys()), ["app:b"]);
    });
    assert_eq!(state(&engine, &other)?.len(), 2);
    Ok(())
}

#[test]
fn an_erasure_that_failed_takes_nothing_written_later() -> Result<()> {
    let (engine, controls) = start();
    append(&engine, &create(&engine, "old"), Event::default().set("user:old", 1).into())?;
    controls.next_scrub_fails.store(true, Ordering::Relaxed);
    assert!(engine.erase("shop", "ann", None).is_err());

    append(&engine, &create(&engine, "new"), Event::default().set("user:new", 1).into())?;
    engine.expire(&Expiry::default())?;
    let shared =
        op::GetSharedState { user: Some("ann".into()) }.perform(&engine, &App("shop".into()))?;
    assert_eq!(Vec::from_iter(shared.into_keys()), ["user:new"]);
    Ok(())
}

#[test]
fn an_erasure_leaves_whole_a_draft_that_another_process_is_publishing() -> Result<()> {
    let (engine, controls) = start();
    controls.is_shared.store(true, Ordering::Relaxed);
    let key = ("shop", "ann", "chat").into();
    let draft = Target::draft(&key, 7);
    engine.establish(&draft, &NewSession::default())?;
    append(&engine, &draft, Event::default().into())?;
    engine.update(&draft, |ledger| {
        ledger.head.set_stage(Stage::Sealed);
        Ok(())
    })?;

    assert!(matches!(engine.erase("shop", "ann", None), Err(Error::Unavailable { .. })));
    engine.publish(&draft, &Publication::default())?;
    assert_eq!(shown(&engine, &Target::published(&key, None))?, 1);
    assert_eq!(engine.erase("shop", "ann", None)?, 1);
    Ok(())
}

#[derive(Default)]
struct Controls {
    /// Collects the rows that are read, while it is set.
    read: Mutex<Option<Vec<Row>>>,
    /// It waits here twice: to say that it has arrived, and to be let go.
    next_commit_waits: Mutex<Option<Arc<Barrier>>>,
    next_scrub_fails: AtomicBool,
    is_shared: AtomicBool,
    commits: AtomicUsize,
}

impl Controls {
    /// The rows that an action reads.
    fn reading(&self, action: impl FnOnce() -> Result<()>) -> Result<Vec<Row>> {
        *self.read.lock() = Some(Vec::new());
        action()?;
        Ok(self.read.lock().take().unwrap_or_default())
    }

    fn note(&self, rows: impl IntoIterator<Item = Row>) {
        if let Some(read) = &mut *self.read.lock() {
            read.extend(rows);
        }
    }
}

struct Probe<T>(T, Arc<Controls>);

impl Backend for Probe<Arc<dyn Backend>> {
    fn reader(&self, consistency: Consistency) -> Result<Box<dyn Reader + '_>> {
        Ok(Box::new(Probe(self.0.reader(consistency)?, Arc::clone(&self.1))))
    }

    fn lasting_reader(&self) -> Result<Box<dyn Reader + '_>> {
        self.0.lasting_reader()
    }

    fn commit(&self, change: Change) -> Result<Outcome> {
        self.1.commits.fetch_add(1, Ordering::Relaxed);
        let gate = self.1.next_commit_waits.lock().take();
        if let Some(gate) = gate {
            gate.wait();
            gate.wait();
        }
        self.0.commit(change)
    }

    fn scrub(&self, ranges: &[KeyRange]) -> Result<()> {
        if self.1.next_scrub_fails.swap(false, Ordering::Relaxed) {
            return Err(Error::unavailable("the disk is full"));
        }
        self.0.scrub(ranges)
    }

    fn disk_bytes(&self) -> Result<Option<u64>> {
        self.0.disk_bytes()
    }

    fn is_exclusive(&self) -> bool {
        !self.1.is_shared.load(Ordering::Relaxed)
    }

    fn health(&self) -> Result<()> {
        self.0.health()
    }

    fn close(&self) -> Result<()> {
        self.0.close()
    }
}

impl Reader for Probe<Box<dyn Reader + '_>> {
    fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        let value = self.0.get(key)?;
        self.1.note([(key.clone(), value.clone().unwrap_or_default())]);
        Ok(value)
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Row>> {
        self.0.scan(scan).inspect(|rows| self.1.note(rows.iter().cloned()))
    }
}

#[test]
fn a_token_makes_one_session_however_often_it_is_used() -> Result<()> {
    let ((engine, _), new) = (start(), NewSession::default());
    let [parent, child] = ["parent", "child"].map(|id| SessionKey::from(("app", "user", id)));
    engine.establish(&Target::published(&parent, Some(7)), &new)?;
    append(&engine, &Target::published(&parent, None), Event::text("user", "hello").into())?;
    let draft = engine.establish(&Target::draft(&parent, 7), &new);
    assert!(matches!(draft, Err(Error::Invalid { .. })));

    let fork = |nonce| engine.fork(&Target::published(&parent, None), None, &child, nonce);
    assert_eq!(fork(8)?, fork(8)?);
    assert_eq!(fork(9), Err(Error::SessionExists { key: child.clone() }));
    Ok(())
}
