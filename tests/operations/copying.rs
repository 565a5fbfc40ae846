//! Backup, restore and copy.

use std::ffi::OsStr;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use longlog::{Activity, Error, Event, Options, Progress, Result, Seq, Store, Verification};
use tempfile::tempdir;

use crate::history::{self, KEPT, describe};
use crate::postgres_server::{shared, store_url};
use crate::{SESSION, assert_says};

fn with_history(location: impl AsRef<OsStr>) -> Store {
    let store = Store::open(location).unwrap();
    history::write(&store).unwrap();
    store
}

fn restore(file: &Path, destination: impl AsRef<OsStr>) -> Result<Verification> {
    Store::restore(file, destination, &Options::default(), |_| {})
}

/// Runs a job that panics amid an activity, and so gets no chance to finish or to report.
fn interrupt<T>(activity: Activity, job: impl FnOnce(&dyn Fn(Progress)) -> T) {
    let progress = |progress: Progress| assert_ne!(progress.activity, activity, "interrupted");
    assert!(catch_unwind(AssertUnwindSafe(|| job(&progress))).is_err());
}

#[test]
fn a_store_survives_a_journey_through_every_backend_byte_for_byte() {
    let (home, source, url) = (tempdir().unwrap(), with_history("memory:"), store_url());
    let path = |name| home.path().join(name);
    let backup = source.backup(path("first"), |_| {}).unwrap();
    assert_eq!(backup.bytes, fs::metadata(path("first")).unwrap().len());

    let restored = restore(&path("first"), path("restored")).unwrap();
    assert_eq!(
        (restored.sessions, restored.events, restored.records),
        (4, backup.events, backup.records)
    );
    Store::open(path("restored")).unwrap().copy_to(&url, |_| {}).unwrap();
    Store::open(&url).unwrap().copy_to(path("copied"), |_| {}).unwrap();

    let copy = Store::open(path("copied")).unwrap();
    assert_eq!(describe(&copy), describe(&source));
    copy.backup(path("second"), |_| {}).unwrap();
    assert!(fs::read(path("first")).unwrap() == fs::read(path("second")).unwrap());
}

#[test]
fn a_backup_and_a_verification_see_one_moment_while_writers_go_on() {
    let home = tempdir().unwrap();
    let locations =
        ["memory:".into(), home.path().join("store").into_os_string(), store_url().into()];
    for (index, location) in locations.iter().enumerate() {
        let (store, file) = (with_history(location), home.path().join(index.to_string()));
        let (before, session) = (describe(&store), store.session(KEPT).unwrap());
        let write = |_| drop(session.append(Event::text("user", "Meanwhile.")).unwrap());
        store.backup(&file, write).unwrap();
        assert_ne!(describe(&store), before);
        assert_eq!(store.verify(write).unwrap().problems, []);

        let restored = file.with_extension("restored");
        restore(&file, &restored).unwrap();
        assert_eq!(describe(&Store::open(restored).unwrap()), before);
    }
}

#[test]
fn a_store_of_many_pages_is_restored_whole() {
    let (home, store, url) = (tempdir().unwrap(), Store::open("memory:").unwrap(), store_url());
    let session = store.session_or_create(SESSION).unwrap();
    session.append(vec![Event::default(); 2100]).unwrap();
    session.append(Event::new("video/mp4", vec![9; 3 << 20])).unwrap();
    store.backup(home.path().join("backup"), |_| {}).unwrap();
    assert_eq!(restore(&home.path().join("backup"), &url).unwrap().events, 2101);
}

#[test]
fn nothing_is_ever_overwritten() {
    let (home, source) = (tempdir().unwrap(), with_history("memory:"));
    let file = home.path().join("backup");
    source.backup(&file, |_| {}).unwrap();
    let written = fs::read(&file).unwrap();
    assert_says(
        &Store::open("memory:").unwrap().backup(&file, |_| {}).unwrap_err(),
        "already exists",
    );

    for location in [home.path().join("store").into_os_string(), store_url().into()] {
        Store::open(&location).unwrap().session_or_create(SESSION).unwrap();
        let before = describe(&Store::open(&location).unwrap());
        assert_says(&restore(&file, &location).unwrap_err(), "already holds a store");
        assert_says(&source.copy_to(&location, |_| {}).unwrap_err(), "already holds a store");
        assert_eq!(describe(&Store::open(&location).unwrap()), before);
    }
    assert_says(&restore(&file, home.path()).unwrap_err(), "holds other files");
    assert!(fs::read(&file).unwrap() == written);
}

#[test]
fn a_damaged_backup_is_refused_before_the_destination_is_made() {
    let (home, store) = (tempdir().unwrap(), Store::open("memory:").unwrap());
    let (file, destination) = (home.path().join("backup"), home.path().join("store"));
    store.session_or_create(SESSION).unwrap().append(Event::default()).unwrap();
    store.backup(&file, |_| {}).unwrap();
    let packed = fs::read(&file).unwrap();
    // A frame of zstd has bits that change nothing, so those of its content are flipped.
    let whole = zstd::decode_all(&packed[..]).unwrap();
    let refusal = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        restore(&file, &destination).unwrap_err()
    };
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        refusal(&flipped);
        refusal(&whole[..at]);
    }
    for form in [whole, packed] {
        assert_says(&refusal(&form[..form.len() - 1]), "is cut short");
        assert_says(&refusal(&form.repeat(2)), "goes on after its end");
    }
    assert_says(&refusal(b"\x1f\x8b"), "not a longlog backup");
    assert_eq!(refusal(b"longlog backup 4\n"), Error::NewerFormat { found: 4, supported: 3 });
    assert!(!destination.exists());
}

#[test]
fn an_interrupted_backup_leaves_no_file() {
    let (home, store) = (tempdir().unwrap(), with_history("memory:"));
    interrupt(Activity::Copying, |progress| store.backup(home.path().join("backup"), progress));
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}

#[test]
fn an_interrupted_copy_does_not_pass_for_a_store() {
    let source = with_history("memory:");
    for activity in [Activity::Copying, Activity::CheckingSessions] {
        let directory = tempdir().unwrap();
        for location in [directory.path().as_os_str(), store_url().as_ref()] {
            interrupt(activity, |progress| source.copy_to(location, progress));
            assert_says(&Store::open(location).unwrap_err(), "has not finished");
            assert_says(&source.copy_to(location, |_| {}).unwrap_err(), "has not finished");
        }
    }
}

#[test]
fn a_copy_that_loses_a_record_on_the_way_is_caught() {
    let url = store_url();
    // No other record refers to this one, so only the comparison can miss it.
    let lose = |_| drop(shared().sql_in(&url, "DELETE FROM longlog_records WHERE space = 'A'"));
    assert_says(
        &with_history("memory:").copy_to(&url, lose).unwrap_err(),
        "does not hold just what was copied",
    );
}

#[test]
fn a_damaged_store_is_not_backed_up_and_its_copy_says_so() {
    let (home, url) = (tempdir().unwrap(), store_url());
    let store = with_history(&url);
    shared().sql_in(&url, "UPDATE longlog_records SET value = value || 'x' WHERE space = 'u'");
    assert_says(
        &store.backup(home.path().join("backup"), |_| {}).unwrap_err(),
        "fails its checksum",
    );
    assert_says(
        &store.copy_to(home.path(), |_| {}).unwrap_err(),
        "true copy, but of a damaged one",
    );
    assert_eq!(
        Store::open(home.path()).unwrap().session(KEPT).unwrap().info().unwrap().last_seq,
        Seq(16)
    );
}
