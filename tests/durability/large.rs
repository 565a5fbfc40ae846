//! A large value has a file of its own.

use std::path::PathBuf;

use longlog::{Error, Event, Options, Read, Redaction, Seq, Store};

use crate::disk::Disk;
use crate::image::{Image, Rot};
use crate::{cut_at_every_sync, open, reboot};

const USERS: [&str; 3] = ["ada", "bob", "cyd"];

fn key(user: &str) -> (&str, &str, &str) {
    ("app", user, "chat")
}

fn picture(user: &str) -> String {
    format!("{user}'s picture {}", "=".repeat(300 << 10))
}

/// Each user has a small event and a large one, which all went through one flush.
fn pictures() -> Image {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    for user in USERS {
        let events = ["Look.", &picture(user)].map(|text| Event::text("user", text));
        store.session_or_create(key(user)).unwrap().append(Vec::from(events)).unwrap();
    }
    store.close().unwrap();
    disk.image()
}

fn files_of(image: &Image, user: &str) -> Vec<PathBuf> {
    image.holding(&format!("{user}'s picture")).into_iter().map(PathBuf::from).collect()
}

fn read(store: &Store, user: &str, seq: u64) -> longlog::Result<Vec<u8>> {
    let page = store.session(key(user))?.read(&Read::from_seq(Seq(seq)).to(Seq(seq)))?;
    Ok(page.events[0].payload.to_vec())
}

#[test]
fn an_erasure_or_a_redaction_removes_its_file_and_rewrites_no_other() {
    let image = pictures();
    let erase: fn(&Store) = |store| assert!(store.erase_session(key("bob")).unwrap());
    let redact: fn(&Store) =
        |store| drop(store.session(key("bob")).unwrap().redact(&Redaction::of([Seq(2)])).unwrap());
    for remove in [erase, redact] {
        let (disk, store) = reboot(&image);
        remove(&store);
        for after in [disk.image(), disk.power_cut(0).image] {
            assert_eq!(files_of(&after, "bob"), [] as [PathBuf; 0]);
            for user in ["ada", "cyd"] {
                assert_eq!(files_of(&after, user), files_of(&image, user));
            }
        }
    }
}

#[test]
fn a_cut_while_its_file_is_written_loses_nothing() {
    let write = |store: &Store| {
        store.session(key("ada")).unwrap().append(Event::text("user", &picture("dee"))).unwrap();
        store.close().unwrap();
    };
    cut_at_every_sync(&pictures(), write, |image, done| {
        let (_disk, store) = reboot(image);
        let last = store.session(key("ada")).unwrap().info().unwrap().last_seq.0;
        assert!(last == 3 || !done);
        let expected = picture(if last == 3 { "dee" } else { "ada" });
        assert!(read(&store, "ada", last).unwrap() == Event::text("user", &expected).payload);
    });
}

#[test]
fn an_erasure_removes_a_file_that_a_crash_left_half_written() {
    for at in [0, 40, 5000] {
        let mut image = pictures();
        let file = files_of(&image, "bob").remove(0);
        let torn = file.with_file_name("000999.blob");
        image.add_file(torn.clone(), image.files()[&file][..at].to_vec());
        let (disk, store) = reboot(&image);
        assert!(store.erase_session(key("bob")).unwrap());
        let after = disk.power_cut(0).image;
        assert!(!after.files().contains_key(&torn) && files_of(&after, "bob").is_empty());
        read(&store, "ada", 2).unwrap();
    }
}

#[test]
fn an_erasure_passes_over_a_stray_file_and_fails_at_one_that_will_not_go() {
    let erase = |image: &Image| {
        let (_disk, store) = reboot(image);
        store.erase_session(key("bob"))
    };
    let mut image = pictures();
    let file = files_of(&image, "bob").remove(0);
    image.add_file(file.with_file_name("._000035.sst"), vec![0]);
    assert!(erase(&image).unwrap());

    image.add_directory(file.with_file_name("000999.blob"));
    let refusal = erase(&image).unwrap_err();
    assert!(matches!(refusal, Error::Unavailable { .. }), "{refusal}");
    assert!(refusal.to_string().contains("000999.blob"), "{refusal}");
}

#[test]
fn damage_to_its_file_is_reported_and_spares_its_neighbours() {
    for rot in [Rot::FlipBit { at: 5000, bit: 0 }, Rot::Truncate { at: 5000 }, Rot::Remove] {
        let mut image = pictures();
        let file = files_of(&image, "bob").remove(0);
        image.rot(&file, rot);
        let (_disk, store) = reboot(&image);
        assert!(matches!(read(&store, "bob", 2), Err(Error::Corrupt { .. })), "{rot:?}");
        for (user, seq) in [("bob", 1), ("ada", 2), ("cyd", 2)] {
            read(&store, user, seq).unwrap();
        }
        assert!(!store.verify(|_| {}).is_ok_and(|found| found.problems.is_empty()));
    }
}

#[test]
fn the_files_of_deleted_values_go_as_others_are_written() {
    let (directory, mut options) = (tempfile::tempdir_in("/dev/shm").unwrap(), Options::default());
    (options.memory_budget_bytes, options.recall) = (1 << 20, false);
    let store = Store::open_with(directory.path(), options).unwrap();
    let write = |user, count, bytes| {
        let noise =
            |_| Event::new("image/png", Vec::from_iter((0..bytes).map(|_| fastrand::u8(..))));
        store
            .session_or_create(key(user))
            .unwrap()
            .append(Vec::from_iter((0..count).map(noise)))
            .unwrap();
    };
    let blobs = || {
        let files = directory.path().join("db").read_dir().unwrap().map(|it| it.unwrap().path());
        Vec::from_iter(files.filter(|file| file.extension().is_some_and(|it| it == "blob")))
    };
    // With these the tables have several levels, and a tombstone is long on its way down.
    write("ada", 2000, 3000);
    write("bob", 4, 200_000);
    store.vacuum().unwrap();
    let old = blobs();
    assert_eq!(old.len(), 4);
    store.session(key("bob")).unwrap().delete().unwrap();
    let mut rounds = (0..100).inspect(|_| write("cyd", 1, 200_000));
    assert!(rounds.any(|_| old.iter().all(|file| !file.exists())));
}
