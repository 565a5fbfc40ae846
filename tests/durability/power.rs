//! Power cuts at chosen moments.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use longlog::{Append, Checkpoint, CompactionPolicy, ExtractiveSummarizer, Seq, Step, Store};

use crate::disk::{Disk, Synced, Syncs};
use crate::image::{Image, Rot};
use crate::{KEY, cut_at_every_sync, event, fill, first, numbers, open, reboot};

fn killed_with(events: usize) -> Image {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    fill(&store, events);
    disk.image()
}

#[test]
fn the_journal_is_synced_before_each_acknowledgement() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    let session = fill(&store, 0);
    for number in 0..5 {
        let syncs = disk.count(Synced::Journal);
        session.append(event(number)).unwrap();
        assert_eq!(disk.count(Synced::Journal), syncs + 1);
        let (_disk, store) = reboot(&disk.power_cut(number as u64).image);
        assert_eq!(numbers(&store.session(KEY).unwrap()), first(number + 1));
    }
}

#[test]
fn no_reader_sees_a_write_before_its_sync() {
    let disk = Disk::new();
    let session = fill(&open(&disk).unwrap(), 1);
    let syncs = disk.count(Synced::Journal);
    disk.set_syncs(Syncs::Hang);
    let seen = thread::scope(|scope| {
        scope.spawn(|| session.append(event(1)).unwrap());
        disk.wait_for_count(Synced::Journal, syncs + 1);
        let seen = numbers(&session);
        disk.set_syncs(Syncs::Work);
        seen
    });
    assert_eq!((seen, numbers(&session)), (first(1), first(2)));
}

#[test]
fn writers_on_different_sessions_share_a_sync() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    let sessions =
        ["a", "b", "c", "d"].map(|id| store.session_or_create(("app", "ada", id)).unwrap());
    // Nothing shows when a writer has joined the queue, so each round gives them longer.
    let shared = (0..12).any(|round| {
        let syncs = disk.count(Synced::Journal);
        disk.set_syncs(Syncs::Hang);
        thread::scope(|scope| {
            for session in &sessions {
                let key = format!("app:{}", session.key().id);
                scope.spawn(move || session.append(event(round).set(key, "set")).unwrap());
            }
            thread::sleep(Duration::from_millis(4 << round));
            disk.set_syncs(Syncs::Work);
        });
        disk.count(Synced::Journal) - syncs <= 2
    });
    assert!(shared);
}

#[test]
fn concurrent_writers_keep_what_was_acknowledged() {
    const WRITERS: usize = 8;
    let disk = Disk::new();
    let mut options = longlog::Options::default();
    // Segments are flushed and recycled every few dozen events.
    options.memory_budget_bytes = 1 << 20;
    let store = Store::open_with(disk.store(), options).unwrap();
    let key = |writer: usize| ("app", "ada", writer.to_string());
    let acknowledged = [const { AtomicUsize::new(0) }; WRITERS];
    let mut cuts = Vec::new();
    thread::scope(|scope| {
        for (writer, count) in acknowledged.iter().enumerate() {
            let session = store.session_or_create(key(writer)).unwrap();
            scope.spawn(move || {
                for number in 0..100 {
                    session.append(event(number).author("x".repeat(1000))).unwrap();
                    count.store(number + 1, Ordering::SeqCst);
                }
            });
        }
        // No group holds more than one append of each writer, so there are at least 100 syncs.
        for syncs in (10..100).step_by(5) {
            disk.wait_for_count(Synced::Journal, syncs);
            let counts = acknowledged.each_ref().map(|count| count.load(Ordering::SeqCst));
            cuts.push((counts, disk.power_cut(syncs).image));
        }
    });
    for (counts, image) in cuts {
        let (_disk, store) = reboot(&image);
        for (writer, count) in counts.into_iter().enumerate() {
            let found = numbers(&store.session(key(writer)).unwrap());
            assert_eq!(found, first(found.len().max(count)));
        }
    }
}

#[test]
fn the_guard_is_synced_without_being_asked_and_on_close() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    let guard = |image: Image| image.files()[&image.find("GUARD")].clone();
    let is_durable =
        || (0..20).all(|seed| guard(disk.power_cut(seed).image) == guard(disk.image()));
    let session = fill(&store, 1);
    let patience = (0..6000).inspect(|_| thread::sleep(Duration::from_millis(10)));
    assert!(patience.into_iter().any(|_| is_durable()));
    session.append(event(1)).unwrap();
    store.close().unwrap();
    assert!(is_durable());
}

#[test]
fn a_cut_during_creation_or_recovery_leaves_a_store_that_opens() {
    for (image, events) in [(Image::default(), 0), (killed_with(5), 5)] {
        let cuts = (0..).map_while(|run| {
            let disk = Disk::holding(&image);
            disk.cut_power_after(run / 4, run as u64);
            let _store = open(&disk).unwrap();
            disk.take_cut()
        });
        let mut count = 0;
        for cut in cuts {
            let (_disk, store) = reboot(&cut.image);
            assert_eq!(numbers(&store.session_or_create(KEY).unwrap()), first(events));
            count += 1;
        }
        assert!(count >= 20, "only {count} cuts");
    }
}

#[test]
fn a_cut_during_a_summary_leaves_the_old_view_or_the_new() {
    let policy = CompactionPolicy::default();
    let compact = |store: &Store| {
        let session = store.session(KEY).unwrap();
        assert_eq!(session.compact_with(&policy, &ExtractiveSummarizer).unwrap().len(), 1);
    };
    let view = |store: &Store| {
        let session = store.session(KEY).unwrap();
        let context = session.context_keeping(0).unwrap();
        let ranges = context.summaries.iter().map(|summary| (summary.first_seq, summary.last_seq));
        (ranges.collect::<Vec<_>>(), numbers(&session))
    };
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    let session = fill(&store, 0);
    for number in 0..32 {
        session.append(event(number).invocation(format!("turn {}", number / 4))).unwrap();
    }
    let (image, old) = (disk.image(), view(&store));
    compact(&store);
    let new = view(&store);
    assert_eq!(new.0, [(Seq(1), Seq(12))]);
    assert!(new.1.len() < old.1.len());

    cut_at_every_sync(&image, compact, |image, done| {
        let found = view(&reboot(image).1);
        assert!(found == new || (found == old && !done), "{found:?}");
    });
}

#[test]
fn a_result_and_its_checkpoint_survive_together_or_not_at_all() {
    let work = |store: &Store| {
        let session = store.session(KEY).unwrap();
        let lease = session.begin("run").unwrap();
        for step in 0..2 {
            let saved = Step::AgentSaved { agent: format!("step {step}"), state: "done".into() };
            let append =
                Append::under(&lease).event(event(step)).checkpoint(Checkpoint::new("run", saved));
            session.append(append).unwrap();
        }
    };
    cut_at_every_sync(&killed_with(0), work, |image, done| {
        let (_disk, store) = reboot(image);
        let session = store.session(KEY).unwrap();
        let saved = session.replay("run").map_or(0, |replay| replay.agents.len());
        assert_eq!(numbers(&session), first(saved));
        assert!(saved == 2 || !done);
    });
}

/// RocksDB forgives a manifest that is cut short, but not one whose last bytes are zeros.
#[test]
fn a_manifest_entry_torn_to_zeros_does_not_keep_the_store_shut() {
    let (disk, store) = reboot(&killed_with(0));
    fill(&store, 5);
    let mut image = disk.image();
    store.close().unwrap();
    // The flush has written its table and its entry, and has not yet deleted the journal.
    for (path, bytes) in disk.image().files() {
        image.add_file(path.clone(), bytes.clone());
    }
    let manifest = image.find("MANIFEST");
    let at = image.files()[&manifest].len() as u32 - 20;
    image.rot(&manifest, Rot::Zero { at, bytes: 20 });
    assert_eq!(numbers(&reboot(&image).1.session(KEY).unwrap()), first(5));
}
