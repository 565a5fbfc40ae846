//! Damage to files at rest: the refusal, and the repair.

use longlog::{Error, Event, Store};

use crate::disk::Disk;
use crate::image::{Image, Rot};
use crate::{KEY, event, fill, first, numbers, open, reboot};

const FLUSHED: usize = 10;
const EVENTS: usize = 60;

/// A killed store, whose first events are in tables and whose others are only in the log.
fn killed() -> Image {
    let disk = Disk::new();
    fill(&open(&disk).unwrap(), FLUSHED);
    let store = open(&disk).unwrap();
    fill(&store, EVENTS);
    disk.image()
}

fn rotted(mut image: Image, file: &str, rot: impl Fn(u32) -> Rot) -> Image {
    let path = image.find(file);
    image.rot(&path, rot(image.files()[&path].len() as u32));
    image
}

/// Checks that the store refuses to open and changes nothing, and returns its disk.
fn refused(image: &Image) -> Disk {
    let disk = Disk::holding(image);
    let error = open(&disk).unwrap_err();
    assert!(matches!(error, Error::Corrupt { .. }), "{error}");
    assert!(error.to_string().contains("longlog repair"), "{error}");
    assert_eq!(&disk.image(), image, "the evidence was changed");
    disk
}

/// Repairs a store that had `events`, checks the report, and returns how many are left.
fn repaired(disk: &Disk, events: usize) -> usize {
    let damaged = disk.image();
    let repair = Store::repair(disk.store()).unwrap();
    let kept = repair.damaged_files.unwrap();
    for (path, bytes) in damaged.files() {
        let copy = kept.join(path.strip_prefix(Image::STORE).unwrap());
        assert!(std::fs::read(&copy).unwrap() == *bytes, "{copy:?} differs");
    }

    let session = open(disk).unwrap().session(KEY).unwrap();
    let left = numbers(&session).len();
    assert_eq!(numbers(&session), first(left));
    // One more commit made the session.
    assert_eq!(repair.commits_kept, left as u64 + 1);
    assert_eq!(repair.commits_lost, Some((events - left) as u64));
    session.append(event(left)).unwrap();
    left
}

#[test]
fn a_log_that_lost_acknowledged_writes_is_refused_and_repair_keeps_the_prefix() {
    let image = killed();
    let left =
        |rot: fn(u32) -> Rot| repaired(&refused(&rotted(image.clone(), ".log", rot)), EVENTS);
    let about_half = (FLUSHED + EVENTS) / 2 - 2..(FLUSHED + EVENTS) / 2 + 2;
    assert!(about_half.contains(&left(|length| Rot::FlipBit { at: length / 2, bit: 0 })));
    assert!(about_half.contains(&left(|length| Rot::Truncate { at: length / 2 })));
    assert!(about_half.contains(&left(|length| Rot::Zero { at: length / 2, bytes: 512 })));
    assert_eq!(left(|length| Rot::Truncate { at: length - 1 }), EVENTS - 1);
    assert_eq!(left(|_| Rot::Remove), FLUSHED);
}

/// RocksDB takes a zeroed header for padding, and goes on with the next block if a record begins
/// there. Its sequence numbers then show nothing amiss.
#[test]
fn a_hole_in_the_log_is_refused_though_the_last_commit_is_there() {
    const BLOCK_BYTES: usize = 32 << 10;
    let disk = Disk::new();
    let session = fill(&open(&disk).unwrap(), 3);
    let log_bytes = || {
        let image = disk.image();
        image.files()[&image.find(".log")].len()
    };
    let append_padded = |number, bytes: usize| {
        let padded = Event::new("text/plain", vec![b'x'; bytes]).id(format!("{number}"));
        let before = log_bytes();
        session.append(padded).unwrap();
        log_bytes() - before
    };
    let hole = log_bytes() as u32;
    let overhead = append_padded(3, 16_500) - 16_500;
    // Lengths take a byte less to write below 16 KiB, and the last six bytes of a block are padding.
    append_padded(4, BLOCK_BYTES - log_bytes() - overhead);
    assert!((BLOCK_BYTES - 6..=BLOCK_BYTES).contains(&log_bytes()), "{}", log_bytes());
    session.append(event(5)).unwrap();

    let disk = refused(&rotted(disk.image(), ".log", |_| Rot::Zero { at: hole, bytes: 512 }));
    assert!(open(&disk).unwrap_err().to_string().contains("gap"));
    assert_eq!(repaired(&disk, 6), 3);
}

#[test]
fn a_manifest_that_is_cut_short_gives_everything_or_a_refusal() {
    let (store, disk) = reboot(&killed());
    fill(&store, EVENTS + 5);
    let image = disk.image();
    let mut refusals = 0;
    for at in (0..image.files()[&image.find("MANIFEST")].len() as u32).step_by(23) {
        let disk = Disk::holding(&rotted(image.clone(), "MANIFEST", |_| Rot::Truncate { at }));
        match open(&disk) {
            Ok(store) => assert_eq!(numbers(&store.session(KEY).unwrap()), first(EVENTS + 5)),
            Err(Error::Corrupt { .. }) => refusals += 1,
            Err(error) => panic!("{error}"),
        }
    }
    assert!(refusals > 0);
}

#[test]
fn a_damaged_guard_is_refused_and_repair_keeps_everything() {
    for rot in [Rot::Remove, Rot::Truncate { at: 0 }, Rot::FlipBit { at: 0, bit: 4 }] {
        let disk = refused(&rotted(killed(), "GUARD", |_| rot));
        assert_eq!(Store::repair(disk.store()).unwrap().commits_lost, None);
        assert_eq!(numbers(&open(&disk).unwrap().session(KEY).unwrap()), first(EVENTS));
    }
}

#[test]
fn a_repair_that_cannot_succeed_changes_nothing() {
    let damage = [
        (".sst", Rot::Remove),
        (".sst", Rot::Truncate { at: 100 }),
        (".sst", Rot::FlipBit { at: 20, bit: 0 }),
        ("CURRENT", Rot::Remove),
    ];
    for (file, rot) in damage {
        let image = rotted(killed(), file, |_| rot);
        let disk = Disk::holding(&image);
        let error = Store::repair(disk.store()).unwrap_err();
        assert!(error.to_string().contains("restore a backup"), "{error}");
        assert_eq!(disk.image(), image);
    }
}

#[test]
fn repairing_a_sound_store_changes_nothing() {
    let image = killed();
    let disk = Disk::holding(&image);
    let repair = Store::repair(disk.store()).unwrap();
    assert_eq!((repair.damaged_files, repair.commits_lost), (None, Some(0)));
    assert_eq!(disk.image(), image);
}

#[test]
fn a_repair_can_be_run_again_after_a_power_cut() {
    let image = rotted(killed(), ".log", |length| Rot::FlipBit { at: length / 2, bit: 0 });
    let left = repaired(&Disk::holding(&image), EVENTS);
    let log = &image.files()[&image.find(".log")];
    let cuts = (0..).map_while(|syncs| {
        let disk = Disk::holding(&image);
        disk.cut_power_after(syncs, syncs as u64);
        Store::repair(disk.store()).unwrap();
        disk.take_cut()
    });
    for cut in cuts {
        assert!(cut.image.files().values().any(|bytes| bytes == log), "the damaged log is lost");
        let disk = Disk::holding(&cut.image);
        Store::repair(disk.store()).unwrap();
        assert_eq!(numbers(&open(&disk).unwrap().session(KEY).unwrap()), first(left));
    }
}
