//! An encrypted store shows nothing without its key, and moves to and from a plain one whole.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use longlog::{EncryptionKey, Error, Event, Options, Read, Store};
use tempfile::tempdir;

use crate::assert_says;
use crate::history::{self, describe};
use crate::postgres_server::{shared, store_url};

/// Names, payloads, state, summaries, checkpoints, labels and events' keys, as `fill` writes them.
const WORDS: [&str; 12] = [
    "shop", "audit", "kettle", "currency", "checkout", "cashier", "approval", "Turn 3", "Volvo",
    "Be brief", "gold", "drawer",
];

pub fn key(digit: char) -> EncryptionKey {
    String::from_iter([digit; 64]).parse().unwrap()
}

fn options(digit: Option<char>) -> Options {
    let mut options = Options::lean();
    (options.encryption_key, options.compression) = (digit.map(key), false);
    options
}

fn open(location: impl AsRef<OsStr>, digit: impl Into<Option<char>>) -> longlog::Result<Store> {
    Store::open_with(location, options(digit.into()))
}

fn fill(store: &Store) -> longlog::Result<()> {
    history::write(store)?;
    history::write_format_2(store)?;
    history::write_format_3(store)?;
    let filed = |n: u32| Event::text("user", "Filed.").key(format!("drawer {}", n * 37 % 200));
    store
        .session_or_create(("shop", "ada", "filed"))?
        .append(Vec::from_iter((0..300).map(filed)))?;
    Ok(())
}

/// Apps, and a session's invocations, come in the order of their keys.
pub fn contents(store: &Store) -> Vec<String> {
    let mut read = Read::all();
    read.key_prefix = Some("drawer 1".to_owned());
    let filed =
        store.session(("shop", "ada", "filed")).into_iter().flat_map(|it| it.events(read.clone()));
    let filed = format!("{:?}", Vec::from_iter(filed.map(|event| event.unwrap().seq)));
    describe(store).lines().map(str::to_owned).chain([filed]).sorted().collect()
}

fn files(directory: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).sorted();
    paths
        .flat_map(
            |it| if it.is_dir() { files(&it) } else { vec![(it.clone(), fs::read(it).unwrap())] },
        )
        .collect()
}

/// All that is stored, as it is stored.
fn bytes_of(location: &OsString) -> String {
    let Some(url) = location.to_str().filter(|it| it.starts_with("postgres")) else {
        let all = files(location.as_ref())
            .into_iter()
            .flat_map(|(_, bytes)| bytes)
            .dedup_by(|a, b| a | b == 0);
        return all.map(char::from).collect();
    };
    shared().sql_in(url, "SELECT encode(space || subject || rest || value, 'escape') FROM longlog_records ORDER BY 1")
}

fn shown(bytes: &str) -> usize {
    WORDS.iter().filter(|word| bytes.contains(*word)).count()
}

fn places(home: &Path) -> [OsString; 2] {
    [home.join("store").into(), store_url().into()]
}

#[test]
fn no_word_is_in_any_file_row_or_backup() {
    for (digit, expected) in [(None, WORDS.len()), (Some('a'), 0)] {
        let home = tempdir().unwrap();
        for location in places(home.path()) {
            let (store, mut backup) = (open(&location, digit).unwrap(), Vec::new());
            fill(&store).unwrap();
            store.backup_to(&mut backup, |_| {}).unwrap();
            let unpacked = zstd::decode_all(&backup[..]).unwrap();
            assert_eq!(shown(&String::from_utf8_lossy(&unpacked)), expected);
            assert_eq!(shown(&bytes_of(&location)), expected);
            history::assert_has_format_3(&store).unwrap();
            store.close().unwrap();
            assert_eq!(shown(&bytes_of(&location)), expected);
        }
    }
}

#[test]
fn the_same_names_have_other_keys_in_each_store() {
    let urls = [store_url(), store_url()];
    let [a, b] = urls.map(|url| {
        fill(&open(&url, 'a').unwrap()).unwrap();
        let parts = "SELECT subject FROM longlog_records WHERE space <> '!' UNION
            SELECT substr(rest, length(rest) - 15) FROM longlog_records WHERE space IN ('A', 'U', 'i', 'k', 's', 'u')
            OR space = 'x' AND length(rest) > 16";
        Vec::from_iter(shared().sql_in(&url, parts).lines().map(str::to_owned))
    });
    assert!(a.len() > 300 && !a.iter().any(|part| b.contains(part)));
}

#[test]
fn a_missing_or_wrong_key_says_so_and_changes_nothing() {
    let (home, other) = (tempdir().unwrap(), tempdir().unwrap());
    for (encrypted, plain) in places(home.path()).into_iter().zip(places(other.path())) {
        history::write(&open(&encrypted, 'a').unwrap()).unwrap();
        open(&plain, None).unwrap();
        let before = [&encrypted, &plain].map(bytes_of);
        for (location, digit, words) in [
            (&encrypted, None, "is encrypted"),
            (&encrypted, Some('b'), "not this store's"),
            (&plain, Some('b'), "is not encrypted"),
        ] {
            let error = open(location, digit).unwrap_err();
            assert_says(&error, words);
            assert!(!format!("{error:?} {:?}", key('b')).contains("bbbb"));
            Store::change_key(location, &options(digit), &key('c')).unwrap_err();
        }
        assert!([&encrypted, &plain].map(bytes_of) == before);
    }
    fs::remove_file(home.path().join("store/KEY")).unwrap();
    assert_says(&open(home.path().join("store"), None).unwrap_err(), "KEY is missing");
}

#[test]
fn a_key_is_changed_under_a_store_that_is_in_use() {
    let home = tempdir().unwrap();
    for location in places(home.path()) {
        let (store, mut backup) = (open(&location, 'a').unwrap(), Vec::new());
        store.backup_to(&mut backup, |_| {}).unwrap();
        Store::change_key(&location, &options(Some('a')), &key('b')).unwrap();
        history::write(&store).unwrap();
        let written = contents(&store);
        drop(store);
        assert!(matches!(open(&location, 'a'), Err(Error::Denied { .. })));
        assert_eq!(contents(&open(&location, 'b').unwrap()), written);
        Store::restore_from(&backup[..], "memory:", &options(Some('a')), |_| {}).unwrap();
    }
}

#[test]
fn every_kind_of_copy_keeps_all_and_knows_a_retry() {
    let home = tempdir().unwrap();
    let mut store = open(home.path().join("plain"), None).unwrap();
    fill(&store).unwrap();
    let (written, backup) = (contents(&store), home.path().join("backup"));
    for (way, digit) in [
        ("key", Some('a')),
        ("copy", Some('a')),
        ("backup", Some('a')),
        ("key", Some('b')),
        ("key", None),
    ] {
        let next: OsString = if way == "copy" {
            store_url().into()
        } else {
            home.path().join(format!("{way}{digit:?}")).into()
        };
        match way {
            "key" => store.copy_with_key(&next, digit.map(key), |_| {}),
            "copy" => store.copy_to(&next, |_| {}),
            _ => store.backup(&backup, |_| {}).and_then(|_| {
                assert_says(
                    &Store::restore(&backup, &next, &options(None), |_| {}).unwrap_err(),
                    "is encrypted",
                );
                Store::restore(&backup, &next, &options(digit), |_| {})
            }),
        }
        .unwrap();
        store = open(&next, digit).unwrap();
        assert_eq!(contents(&store), written, "{way} to {digit:?}");
        history::assert_has_format_3(&store).unwrap();
        let retry = store.session(history::PRUNED).unwrap().append(history::turn_event(0));
        assert!(retry.unwrap().positions[0].retried);
    }
}

#[test]
fn a_value_that_was_moved_is_damage_and_a_salvage_rescues_the_rest() {
    let (url, home) = (store_url(), tempdir().unwrap());
    let store = open(&url, 'a').unwrap();
    for id in ["a", "b"] {
        let said = [1, 2].map(|n| Event::text("user", &format!("{id}{n}")));
        store.session_or_create(("shop", "ada", id)).unwrap().append(Vec::from(said)).unwrap();
    }
    shared().sql_in(&url, "UPDATE longlog_records SET value = (SELECT value FROM longlog_records WHERE space = 'e' ORDER BY subject, rest LIMIT 1)
        WHERE space = 'e' AND subject = (SELECT subject FROM longlog_records WHERE space = 'e' ORDER BY 1 LIMIT 1)");
    assert!(!store.verify(|_| {}).unwrap().is_sound());
    assert_eq!(store.salvage_to(home.path(), |_| {}).unwrap().rescued.sessions, 1);
    open(home.path(), 'a').unwrap();
}

#[test]
fn a_page_is_full_only_by_what_its_values_come_to() {
    let mut options = options(Some('a'));
    options.compression = true;
    let session =
        Store::open_with("memory:", options).unwrap().session_or_create(history::KEPT).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let sizes = [1 << 20, 10, 3 << 20, 1 << 19, 1 << 20, 1 << 20, 5];
    for (number, size) in sizes.iter().enumerate() {
        let payload =
            Vec::from_iter((0..*size).map(|at| if at < 9 || number == 3 { rng.u8(..) } else { 0 }));
        session.append(Event::new("a/b", payload)).unwrap();
    }
    assert!(session.events(Read::all()).map(|it| it.unwrap().payload.len()).eq(sizes));
    assert_eq!(session.events(Read::all().backward()).count(), sizes.len());
}
