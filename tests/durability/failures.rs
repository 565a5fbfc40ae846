//! A disk that fails its syncs, or is full, and then works again.

use std::thread;

use longlog::{Error, Event, Result, Seq, Session, Store};

use crate::disk::{Disk, Synced, Syncs};
use crate::{KEY, event, fill, first, numbers, open, reboot};

#[track_caller]
fn assert_unknown<T: std::fmt::Debug>(outcome: Result<T>, why: &str) {
    match outcome {
        Err(Error::OutcomeUnknown { cause }) => assert!(cause.contains(why), "{cause}"),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_unhealthy(store: &Store) {
    let health = store.health();
    assert!(matches!(health, Err(Error::Unavailable { .. })), "{health:?}");
}

#[test]
fn a_failed_sync_fails_its_whole_group_and_a_retry_stores_one_copy() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    let make = |id| store.session_or_create(("app", "ada", id)).unwrap();
    let sessions: [Session; 4] = ["a", "b", "c", "d"].map(make);
    sessions.iter().for_each(|session| drop(session.append(event(0)).unwrap()));

    let syncs = disk.count(Synced::Journal);
    disk.set_syncs(Syncs::Hang);
    thread::scope(|scope| {
        for session in &sessions {
            scope.spawn(|| assert_unknown(session.append(event(1)), "Input/output error"));
        }
        disk.wait_for_count(Synced::Journal, syncs + 1);
        disk.set_syncs(Syncs::Fail);
    });
    assert_unhealthy(&store);
    for session in &sessions {
        assert_unknown(session.append(event(1)), "Input/output error");
        assert_eq!(numbers(session), first(1));
    }

    disk.set_syncs(Syncs::Work);
    for session in &sessions {
        assert_eq!(session.append(event(1)).unwrap().last_seq, Seq(2));
        session.append(event(2)).unwrap();
    }
    store.health().unwrap();
    let (_disk, store) = reboot(&disk.power_cut(0).image);
    for session in &sessions {
        assert_eq!(numbers(&store.session(session.key()).unwrap()), first(3));
    }
}

#[test]
fn a_full_disk_stops_writes_but_not_reads_until_there_is_room() {
    // No room at all, room for part of a record, and room for a few.
    for room in [0, 50, 3000] {
        let disk = Disk::new();
        let store = open(&disk).unwrap();
        let session = fill(&store, 3);
        disk.set_room(Some(room));
        let append = |number| session.append(event(number)).map(drop);
        let (failed, outcome) = (3..).map(|n| (n, append(n))).find(|(_, o)| o.is_err()).unwrap();
        assert_unknown(outcome, "No space left");
        assert_unhealthy(&store);
        assert_unknown(append(failed), "No space left");
        assert_eq!(numbers(&session), first(failed));

        disk.set_room(None);
        store.health().unwrap();
        append(failed).unwrap();
        append(failed + 1).unwrap();
        let (_disk, store) = reboot(&disk.power_cut(0).image);
        assert_eq!(numbers(&store.session(KEY).unwrap()), first(failed + 2));
    }
}

#[test]
fn a_disk_that_fills_at_any_point_of_a_flush_loses_nothing() {
    let bulky = |number: usize| Event::new("text/plain", vec![b'x'; 9000]).id(number.to_string());
    for room in [70_000, 100_000, 130_000, 200_000] {
        let disk = Disk::new();
        let mut options = longlog::Options::default();
        (options.memory_budget_bytes, options.compression) = (1 << 20, false);
        let store = Store::open_with(disk.store(), options).unwrap();
        let session = fill(&store, 0);
        disk.set_room(Some(room));
        let failed = (0..).find(|number| session.append(bulky(*number)).is_err()).unwrap();
        assert_eq!(numbers(&session), first(failed));

        disk.set_room(None);
        session.append(bulky(failed)).unwrap();
        let (_disk, store) = reboot(&disk.power_cut(room as u64).image);
        assert_eq!(numbers(&store.session(KEY).unwrap()), first(failed + 1));
    }
}

#[test]
fn a_close_that_cannot_flush_says_so_and_loses_nothing() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    fill(&store, 3);
    disk.set_syncs(Syncs::Fail);
    let closed = store.close();
    assert!(matches!(closed, Err(Error::Unavailable { .. })), "{closed:?}");
    disk.set_syncs(Syncs::Work);
    assert_eq!(numbers(&open(&disk).unwrap().session(KEY).unwrap()), first(3));
}

#[test]
fn a_store_on_a_full_disk_opens_for_reading_and_takes_writes_later() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    fill(&store, 3);
    let disk = Disk::holding(&disk.image());
    disk.set_room(Some(0));
    open(&disk).unwrap().close().unwrap();

    let store = open(&disk).unwrap();
    let session = store.session(KEY).unwrap();
    assert_eq!(numbers(&session), first(3));
    assert_unknown(session.append(event(3)), "No space left");
    disk.set_room(None);
    session.append(event(3)).unwrap();
    assert_eq!(numbers(&reboot(&disk.power_cut(0).image).1.session(KEY).unwrap()), first(4));
}

#[test]
fn a_write_whose_sync_failed_is_not_shown_while_it_cannot_be_made_durable() {
    let disk = Disk::new();
    let session = fill(&open(&disk).unwrap(), 3);
    disk.set_syncs(Syncs::Fail);
    assert_unknown(session.append(event(3)), "Input/output error");
    drop(session);
    let opened = open(&disk);
    assert!(matches!(opened, Err(Error::Unavailable { .. })), "{opened:?}");
}

#[test]
fn a_write_that_reopens_the_store_does_not_overwrite_the_one_that_failed() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    let session = fill(&store, 1);
    disk.set_syncs(Syncs::Fail);
    assert_unknown(session.append(event(1)), "Input/output error");
    disk.set_syncs(Syncs::Work);
    session.append(event(2)).unwrap();
    session.append(event(1)).unwrap();
    assert_eq!(numbers(&session), first(3));
    assert_eq!(store.verify(|_| {}).unwrap().problems, []);
}
