//! What opening and closing do to a directory.

use std::fs;

use longlog::{Error, Options, Store};

use crate::disk::Disk;
use crate::image::Rot;
use crate::{KEY, fill, first, numbers, open, reboot};

#[test]
fn without_create_a_missing_store_is_reported_and_nothing_is_made() {
    let disk = Disk::new();
    let mut options = Options::default();
    options.create = false;
    let not_found = Error::StoreNotFound { location: disk.store().display().to_string() };
    assert_eq!(Store::open_with(disk.store(), options.clone()).unwrap_err(), not_found);
    assert_eq!(Store::repair(disk.store()).unwrap_err(), not_found);
    assert!(!disk.store().exists());

    fs::create_dir(disk.store()).unwrap();
    assert_eq!(Store::open_with(disk.store(), options).unwrap_err(), not_found);
    assert!(disk.image().files().is_empty());
}

#[test]
fn a_directory_of_other_files_is_refused_and_left_alone() {
    for name in ["notes.txt", "FORMAT", "db"] {
        let disk = Disk::new();
        fs::create_dir(disk.store()).unwrap();
        fs::write(disk.store().join(name), "mine").unwrap();
        let before = disk.image();
        let error = open(&disk).unwrap_err();
        assert!(error.to_string().contains("holds other files"), "{error}");
        assert_eq!(disk.image(), before);
    }
}

#[test]
fn a_fresh_mount_point_becomes_a_store() {
    let disk = Disk::new();
    fs::create_dir_all(disk.store().join("lost+found")).unwrap();
    fill(&open(&disk).unwrap(), 2);
    assert_eq!(numbers(&open(&disk).unwrap().session(KEY).unwrap()), first(2));
}

#[test]
fn a_store_in_use_is_refused_until_it_is_closed() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    let in_use = Error::StoreInUse { location: disk.store().display().to_string() };
    assert_eq!(open(&disk).unwrap_err(), in_use);
    assert_eq!(Store::repair(disk.store()).unwrap_err(), in_use);
    store.close().unwrap();
    assert_eq!(store.health(), Err(Error::Closed));
    open(&disk).unwrap();
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    fill(&store, 3);
    // The journal is still to be replayed, which any opening would do.
    let disk = Disk::holding(&disk.image());
    fs::write(disk.store().join("FORMAT"), "longlog format 4\n").unwrap();
    let before = disk.image();
    let newer = Error::NewerFormat { found: 4, supported: 3 };
    assert_eq!(open(&disk).unwrap_err(), newer);
    assert_eq!(Store::repair(disk.store()).unwrap_err(), newer);
    assert_eq!(disk.image(), before);
}

#[test]
fn a_store_that_lost_its_format_file_is_not_made_anew() {
    let disk = Disk::new();
    fill(&open(&disk).unwrap(), 3);
    let mut image = disk.image();
    image.rot(&image.find("FORMAT"), Rot::Remove);
    let disk = Disk::holding(&image);
    let error = open(&disk).unwrap_err();
    assert!(matches!(error, Error::Corrupt { .. }), "{error}");
    assert_eq!(disk.image(), image);

    // As the message advises, and as an editor on Windows saves it.
    assert!(error.to_string().contains("\"longlog format 3\""), "{error}");
    fs::write(disk.store().join("FORMAT"), "\u{feff}longlog format 3\r\n").unwrap();
    assert_eq!(numbers(&open(&disk).unwrap().session(KEY).unwrap()), first(3));
}

#[test]
fn a_clean_close_leaves_no_journal_to_replay() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    fill(&store, 3);
    let is_logged = || {
        let image = disk.image();
        image.holding("message").iter().any(|path| path.starts_with("store/journal"))
    };
    assert!(is_logged());
    store.close().unwrap();
    assert!(!is_logged());
    assert_eq!(numbers(&reboot(&disk.image()).1.session(KEY).unwrap()), first(3));
}

#[test]
fn a_power_cut_during_a_change_of_keys_leaves_one_of_them_and_all_records() {
    let [old, new] = ["a", "b"].map(|digit| {
        let mut options = Options::lean();
        options.encryption_key = digit.repeat(64).parse().ok();
        options
    });
    let disk = Disk::new();
    crate::fill(&Store::open_with(disk.store(), old.clone()).unwrap(), 3);
    for (syncs, seed) in (0..3).flat_map(|syncs| (0..4).map(move |seed| (syncs, seed))) {
        let disk = Disk::holding(&disk.image());
        disk.cut_power_after(syncs, seed);
        Store::change_key(disk.store(), &old, new.encryption_key.as_ref().unwrap()).unwrap();
        let cut = disk.disarm();
        assert_eq!(cut.is_some(), syncs < 2);
        let keys = if cut.is_some() { vec![&new, &old] } else { vec![&new] };
        let disk = Disk::holding(&cut.unwrap_or_else(|| disk.power_cut(seed)).image);
        let store = keys.into_iter().find_map(|it| Store::open_with(disk.store(), it.clone()).ok());
        assert_eq!(crate::numbers(&store.unwrap().session(crate::KEY).unwrap()), crate::first(3));
    }
}
