//! A store with a bad block: sweeps and writes go on, and a salvage rescues the rest.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use longlog::{Error, Event, Expiry, Options, Problem, Read, Result, Search, SessionQuery, Store};
use tempfile::{TempDir, tempdir};

use crate::assert_says;
use crate::postgres_server::{shared, store_url};

const SESSIONS: usize = 60;

fn key(number: usize) -> (&'static str, String, String) {
    ("shop", format!("user {}", number % 7), format!("chat {number}"))
}

fn fill(store: &Store) {
    for number in 0..SESSIONS {
        let event = |turn| {
            Event::text("user", &format!("{number} {turn} {}", "word ".repeat(200)))
                .id(format!("e{turn}"))
                .set("turn", format!("{turn}").as_str())
        };
        store
            .session_or_create(key(number))
            .unwrap()
            .append(Vec::from_iter((0..8).map(event)))
            .unwrap();
    }
}

/// A closed store, and its two tables: that of the small records, and that of the events.
fn stored() -> (TempDir, [PathBuf; 2]) {
    let (home, mut options) = (tempdir().unwrap(), Options::default());
    options.compression = false;
    let store = Store::open_with(home.path().join("store"), options).unwrap();
    fill(&store);
    store.vacuum().and_then(|()| store.close()).unwrap();
    let tables = tables(&home.path().join("store"));
    (home, tables.try_into().unwrap())
}

/// The smallest first.
fn tables(store: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(store.join("db")).unwrap().map(|file| file.unwrap().path());
    let mut tables =
        Vec::from_iter(files.filter(|file| file.extension().is_some_and(|it| it == "sst")));
    tables.sort_by_key(|table| table.metadata().unwrap().len());
    tables
}

/// Flips a byte, so that a second call mends it.
fn flip(table: &Path, percent: usize) {
    let mut bytes = fs::read(table).unwrap();
    let at = (bytes.len() - 1) * percent / 100;
    bytes[at] ^= 0xff;
    fs::write(table, bytes).unwrap();
}

/// The events and the state of each session that has both.
fn readable(store: &Store) -> BTreeSet<(usize, String)> {
    let read = |number| {
        let session = store.session(key(number))?;
        let events = session.events(Read::all()).collect::<Result<Vec<_>>>()?;
        Ok::<_, Error>((number, format!("{events:?} {:?}", session.state()?)))
    };
    (0..SESSIONS).filter_map(|number| read(number).ok()).collect()
}

fn named(problems: &[Problem]) -> BTreeSet<String> {
    problems.iter().filter_map(|problem| Some(problem.session.clone()?.id)).collect()
}

#[test]
fn a_salvage_rescues_what_can_be_read_wherever_the_bad_block_is() {
    let (home, [small, events]) = stored();
    let whole = readable(&Store::open(home.path().join("store")).unwrap());
    let mut said = String::new();
    for (table, percent) in
        [1, 12, 25, 50, 75, 88].map(|it| (&small, it)).into_iter().chain([(&events, 50)])
    {
        flip(table, percent);
        let (store, copy) = (Store::open(home.path().join("store")).unwrap(), tempdir().unwrap());
        assert_says(&store.backup(copy.path().join("backup"), |_| {}).unwrap_err(), "--salvage");
        let salvage = store.salvage_to(copy.path(), |_| {}).unwrap();
        let copy = Store::open(copy.path()).unwrap();
        let rescued = readable(&copy);
        assert!(
            rescued.is_superset(&readable(&store)) && rescued.is_subset(&whole),
            "at {percent}%: {salvage:?}"
        );
        assert_eq!(copy.sessions(SessionQuery::app("shop")).count(), rescued.len());
        assert!(copy.verify(|_| {}).unwrap().is_sound());

        let losses = format!("{:?}", salvage.losses);
        let unnamed = whole
            .difference(&rescued)
            .filter(|it| !named(&salvage.losses).contains(&key(it.0).2))
            .count();
        assert!(unnamed == 0 || losses.contains(&format!("cannot be read: {unnamed}")), "{losses}");
        said += &losses;
        drop(store);
        flip(table, percent);
    }
    for kind in ["left behind: event", "whose names cannot be read", "without some receipts"] {
        assert!(said.contains(kind), "{kind} in {said}");
    }
}

#[test]
fn a_copy_still_opens_for_a_salvage_if_its_first_block_goes_bad() {
    let (home, _) = stored();
    let path = |name| home.path().join(name);
    Store::open(path("store")).unwrap().copy_to(path("copy"), |_| {}).unwrap();
    // The events compress so well that the small records have the larger table.
    flip(&tables(&path("copy"))[1], 0);
    let salvage = Store::open(path("copy")).unwrap().salvage_to(path("rescued"), |_| {}).unwrap();
    assert!(salvage.rescued.sessions > 50, "{salvage:?}");
}

#[test]
fn a_repair_advises_a_salvage_only_of_a_store_that_opens() {
    for (percent, opens) in [(50, true), (100, false)] {
        let (home, [small, _]) = stored();
        flip(&small, percent);
        let store = home.path().join("store");
        let advice = Store::repair(&store).unwrap_err().to_string();
        assert_eq!((Store::open(store).is_ok(), advice.contains("--salvage")), (opens, opens));
    }
}

#[test]
fn a_salvage_of_postgresql_leaves_out_the_session_with_a_bad_row() {
    let (url, copy) = (store_url(), store_url());
    let store = Store::open(&url).unwrap();
    fill(&store);
    shared().sql_in(&url, "UPDATE longlog_records SET value = value || 'x' WHERE space = 'e' AND position('\"5 3 ' IN value) > 0");
    let salvage = store.salvage_to(&copy, |_| {}).unwrap();
    assert_eq!(
        (salvage.rescued.sessions, named(&salvage.losses)),
        (59, ["chat 5".to_owned()].into())
    );
    let session = Store::open(copy).unwrap().session(key(6)).unwrap();
    assert_eq!(session.search(&Search::new("word").limit(20)).unwrap().len(), 8);
}

#[test]
fn a_sweep_passes_over_damage_and_reports_it() {
    let mut expiry = Expiry::default();
    (expiry.default_ttl, expiry.abandon_after) = (Some(Duration::ZERO), Some(Duration::ZERO));
    for (table, percent) in [(1, 50), (0, 25)] {
        let (home, tables) = stored();
        flip(&tables[table], percent);
        let store = Store::open(home.path().join("store")).unwrap();
        let sound = readable(&store);
        let expired = store.expire(&expiry).unwrap();
        assert!(sound.len() < SESSIONS && !expired.damaged.is_empty(), "{expired:?}");
        assert!(
            sound.iter().all(|(number, _)| expired.sessions.contains(&key(*number).into())),
            "{expired:?}"
        );
    }
}

#[test]
fn writes_go_on_after_a_compaction_has_met_a_bad_block() {
    let (home, [_, events]) = stored();
    flip(&events, 50);
    let open = || Store::open(home.path().join("store")).unwrap();
    // Each close leaves a table, and eight of them would call for a compaction.
    for round in 0..12 {
        let store = open();
        for number in 1..=20 {
            let session = store.session_or_create(key(SESSIONS + number)).unwrap();
            let appended = session.append(Event::default()).unwrap();
            assert_eq!((appended.last_seq.0, appended.positions[0].retried), (round + 1, false));
        }
    }
    assert!(home.path().join("store/DAMAGED").exists());
    let refusal = open().vacuum().unwrap_err();
    assert!(matches!(refusal, Error::Corrupt { .. }), "{refusal}");
    assert_says(&refusal, "--salvage");
}

#[test]
fn an_erasure_beside_a_bad_block_says_what_stays_and_leaves_the_store_usable() {
    let (home, [_, events]) = stored();
    flip(&events, 50);
    let open = || Store::open(home.path().join("store")).unwrap();
    let store = open();
    let (number, _) = readable(&store).pop_first().unwrap();
    assert_says(&store.erase_session(key(number)).unwrap_err(), "in the files");
    store.close().unwrap();
    for _ in 0..2 {
        let store = open();
        assert!(matches!(store.session(key(number)), Err(Error::SessionNotFound { .. })));
        store.close().unwrap();
    }
}
