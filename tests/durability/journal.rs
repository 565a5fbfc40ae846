//! The journal: its size, its recycling, and what it must never take for a commit.

use longlog::{Event, Options, Session, Store};

use crate::disk::{Disk, Synced, Syncs};
use crate::image::Image;
use crate::{KEY, event, fill, first, numbers, open, reboot};

const BUDGET_BYTES: usize = 1 << 20;

/// Its journal is full after 64 small appends, long before its write buffers are.
fn small_store(disk: &Disk) -> Store {
    let mut options = Options::default();
    options.memory_budget_bytes = BUDGET_BYTES;
    Store::open_with(disk.store(), options).unwrap()
}

fn journal_bytes(image: &Image) -> usize {
    let segments = image.files().iter().filter(|(path, _)| path.starts_with("store/journal"));
    segments.map(|(_, bytes)| bytes.len()).sum()
}

/// Cuts the power at a sync of every few appends, and says whether each recovery was whole.
fn survives_recycling(disk: &Disk, session: &Session) -> bool {
    (0..300).all(|number| {
        if number % 7 == 0 {
            disk.cut_power_after(0, number as u64);
        }
        session.append(event(number)).unwrap();
        disk.take_cut().is_none_or(|cut| {
            let rebooted = Disk::holding(&cut.image);
            let found = open(&rebooted).map(|store| numbers(&store.session(KEY).unwrap()));
            found == Ok(first(number)) || found == Ok(first(number + 1))
        })
    })
}

#[test]
fn recycled_segments_lose_nothing_and_bring_nothing_back() {
    let disk = Disk::new();
    let session = fill(&small_store(&disk), 0);
    assert!(survives_recycling(&disk, &session));
    // Those appends took 300 blocks.
    assert!(journal_bytes(&disk.image()) <= BUDGET_BYTES / 4 + (64 << 10), "{:?}", disk.image());
}

#[test]
fn an_old_frame_that_no_new_one_overwrote_is_not_replayed() {
    let disk = Disk::new();
    let session = fill(&small_store(&disk), 0);
    (0..100).for_each(|number| drop(session.append(event(number).set("n", number)).unwrap()));
    // Frames of three blocks leave the last block of each segment as it was.
    for _ in 0..100 {
        session.append(Event::new("image/png", vec![7; 10_000])).unwrap();
    }
    let rebooted = Disk::holding(&disk.image());
    let state = open(&rebooted).unwrap().session(KEY).unwrap().state().unwrap();
    assert_eq!(state["n"].as_str(), "99");
}

#[test]
fn the_harness_reports_a_segment_that_is_recycled_before_its_flush_is_durable() {
    let disk = Disk::new();
    let session = fill(&small_store(&disk), 0);
    disk.set_syncs(Syncs::LieAbout(Synced::Table));
    assert!(!survives_recycling(&disk, &session));
}

#[test]
fn a_file_system_without_direct_io_keeps_the_same_promises() {
    let disk = Disk::new();
    disk.refuse_direct_io();
    let session = fill(&small_store(&disk), 0);
    assert!(survives_recycling(&disk, &session));
}

#[test]
fn a_small_store_has_a_small_journal_and_a_reader_makes_none() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    let session = fill(&store, 3);
    assert_eq!(journal_bytes(&disk.image()), 64 << 10);
    // These take 12 MiB of blocks.
    (3..3000).for_each(|number| drop(session.append(event(number)).unwrap()));
    assert!(journal_bytes(&disk.image()) < 8 << 20, "{:?}", disk.image());
    store.close().unwrap();

    let store = open(&disk).unwrap();
    assert_eq!(numbers(&store.session(KEY).unwrap()), first(3000));
    assert_eq!(journal_bytes(&disk.image()), 0);
}

#[test]
fn the_journal_is_bounded_by_the_memory_budget_when_appends_are_larger_than_segments() {
    let disk = Disk::new();
    let session = fill(&small_store(&disk), 0);
    for number in 0..40 {
        let bulky = Event::new("text/plain", vec![b'x'; 100_000]).id(number.to_string());
        session.append(bulky).unwrap();
    }
    assert!(journal_bytes(&disk.image()) < BUDGET_BYTES / 2, "{:?}", disk.image());
    assert_eq!(numbers(&reboot(&disk.power_cut(1).image).1.session(KEY).unwrap()), first(40));
}

#[test]
fn a_payload_that_holds_frames_is_not_replayed() {
    let other = Disk::new();
    let store = open(&other).unwrap();
    fill(&store, 6);
    let image = other.image();
    // Its seventh and last commit, at a block's start wherever the payload may begin.
    let frame = &image.files()[&image.find("journal/")][6 * 4096..7 * 4096];
    let payload: Vec<u8> = (0..600).flat_map(|_| frame.iter().copied().chain([0])).collect();
    let payload = [&vec![0; 4096 - 600][..], &payload].concat();

    let disk = Disk::new();
    let session = fill(&open(&disk).unwrap(), 4);
    let guard = disk.image().files()[&image.find("GUARD")].clone();
    session.append(Event::new("application/octet-stream", payload).id("4")).unwrap();
    // The power goes before that frame's first sector is written.
    let mut torn = disk.image();
    let segment = torn.holding("application/octet-stream")[0].to_owned();
    let is_forged = torn.files()[&segment].chunks(4096).any(|block| block == frame);
    assert!(is_forged, "the payload must put a frame where one could be");
    torn.rot(&segment, crate::image::Rot::Zero { at: 0, bytes: 512 });
    torn.add_file(image.find("GUARD"), guard);
    assert_eq!(numbers(&reboot(&torn).1.session(KEY).unwrap()), first(4));
}
