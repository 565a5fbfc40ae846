//! Background compaction and periodic expiry.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use longlog::{CommandSummarizer, Edit, Error, NewSession, Plan, Seq};
use parking_lot::Mutex;

use crate::support::{KEY, Served, TestClock, converse, eventually};

#[test]
fn sessions_are_compacted_in_the_background_by_the_operators_summarizer() {
    let summarizer = |plan: &Plan| Ok(format!("up to {}", plan.last_seq));
    let served = Served::with(|_, config| config.summarizer = Some(Arc::new(summarizer)));
    let client = served.client();
    let [young, old] =
        ["young", "old"].map(|id| client.session_or_create(("shop", "ada", id)).unwrap());
    converse(&young, 0..7);
    converse(&old, 0..8);

    eventually(|| served.metric("summaries_total") == 1);
    assert_eq!(old.context().unwrap().summaries[0].text, "up to 12");
    assert_eq!(young.info().unwrap().covered_seq, Seq(0));
}

#[test]
fn a_slow_summary_holds_up_only_its_own_session() {
    static BEGUN: AtomicUsize = AtomicUsize::new(0);
    static FIRST_MAY_END: Mutex<()> = Mutex::new(());
    let summarizer = |_: &Plan| {
        if BEGUN.fetch_add(1, SeqCst) == 0 {
            drop(FIRST_MAY_END.lock());
        }
        Ok("in short".to_owned())
    };
    let served = Served::with(|_, config| config.summarizer = Some(Arc::new(summarizer)));
    let (client, held) = (served.client(), FIRST_MAY_END.lock());
    let [slow, quick] =
        ["slow", "quick"].map(|id| client.session_or_create(("shop", "ada", id)).unwrap());
    converse(&slow, 0..8);
    eventually(|| BEGUN.load(SeqCst) == 1);
    converse(&slow, 8..9);
    converse(&quick, 0..8);

    eventually(|| quick.info().unwrap().covered_seq > Seq(0));
    assert_eq!(BEGUN.load(SeqCst), 2, "a second worker took the slow session");
    drop(held);
    eventually(|| slow.info().unwrap().covered_seq > Seq(0));
}

#[test]
fn a_summarizer_that_hangs_is_timed_out_and_changes_nothing() {
    let summarizer = CommandSummarizer::new("sleep", ["600"]).timeout(Duration::from_millis(50));
    let served = Served::with(|_, config| config.summarizer = Some(Arc::new(summarizer)));
    let session = served.client().session_or_create(KEY).unwrap();
    for (failures, turns) in [(1, 0..8), (2, 8..9)] {
        converse(&session, turns);
        eventually(|| served.metric("compaction_failures_total") == failures);
    }
    assert_eq!(session.context().unwrap().events.len(), 36);
}

#[test]
fn the_periodic_sweep_deletes_idle_sessions_and_spares_unfinished_ones() {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let clock = TestClock::new();
    let served = Served::with(|options, config| {
        options.clock = Some(clock.clone());
        (config.expire_every, config.expiry.default_ttl) =
            (Some(Duration::from_millis(10)), Some(DAY));
    });
    let client = served.client();
    let [idle, busy] =
        ["idle", "busy"].map(|id| client.session_or_create(("shop", "ada", id)).unwrap());
    let lasting = client
        .create_session(KEY, NewSession::default().details(Edit::default().ttl(DAY * 3)))
        .unwrap();
    busy.begin("run").unwrap();

    clock.advance(DAY * 2);
    eventually(|| served.metric("expired_sessions_total") == 1);
    assert!(matches!(idle.info(), Err(Error::SessionNotFound { .. })) && lasting.info().is_ok());
    clock.advance(DAY * 2);
    eventually(|| lasting.info().is_err());
    busy.info().unwrap();
}

#[test]
fn an_outage_is_counted_and_its_backlog_is_compacted_without_another_append() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let summarizer = |_: &Plan| match CALLS.fetch_add(1, SeqCst) {
        0 => Err("down".into()),
        1 => panic!("broken"),
        _ => Ok("in short".to_owned()),
    };
    let served = Served::with(|_, config| config.summarizer = Some(Arc::new(summarizer)));
    let session = served.client().session_or_create(KEY).unwrap();
    converse(&session, 0..8);
    eventually(|| served.metric("summaries_total") == 1);
    assert_eq!(served.metric("compaction_failures_total"), 2);
}
