//! Deleted records do not stay in a reader's way.

use std::time::Duration;

use longlog::{Event, ExtractiveSummarizer, Read, SessionQuery, Store};
use rocksdb::{PerfContext, PerfMetric};

use crate::{KEY, event};

/// How many deleted or overwritten keys RocksDB steps over for `read`.
fn skipped(read: impl Fn()) -> u64 {
    let mut counters = PerfContext::default();
    counters.reset();
    read();
    counters.metric(PerfMetric::InternalDeleteSkippedCount)
}

#[test]
fn listings_and_tails_step_over_few_keys_after_mass_deletion() {
    let directory = tempfile::tempdir_in("/dev/shm").unwrap();
    let store = Store::open(directory.path()).unwrap();
    let long = store.session_or_create(KEY).unwrap();
    let events = (0..5000).map(|number| event(number).invocation(format!("turn {}", number / 4)));
    long.append(events.collect::<Vec<Event>>()).unwrap();
    long.compact(&ExtractiveSummarizer).unwrap();
    assert!(long.info().unwrap().pruned_events > 4900);
    for id in 0..1500 {
        let session = store.session_or_create(("app", "ada", id.to_string())).unwrap();
        session.append((0..5).map(event).collect::<Vec<_>>()).unwrap();
        session.delete().unwrap();
    }

    let context = || assert_eq!(long.context_keeping(0).unwrap().events.len(), 20);
    assert!(skipped(context) < 100);
    let list = || assert_eq!(store.sessions(SessionQuery::default()).count(), 1);
    let log = || assert!(long.events(Read::default()).count() < 100);
    for read in [&list as &dyn Fn(), &log] {
        // The first scan to meet them has them collected, on another thread.
        let mut patience = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
        assert!(patience.any(|_| skipped(read) < 100));
    }
}
