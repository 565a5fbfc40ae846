//! The promises of `docs/durability.md`, on real RocksDB over a disk that fails on demand.
//!
//! These tests replace `fsync`, `fdatasync`, `write`, `pwrite` and `fallocate` in their own
//! process, record what each sync made durable, and build the files that a power cut could leave:
//!
//! - Each file, on its own, keeps none, part or all of what was appended since its last sync, with
//!   any 512-byte sector of that zeroed or garbage.
//! - Each sector that was overwritten is old, new or garbage.
//! - Each directory, on its own, goes back to some moment since its last sync.
//!
//! The recovered store must equal the reference model before or after the call in flight, and then
//! goes on to be cut again.
//!
//! | Claim | Where |
//! |---|---|
//! | Promises 1 and 2, for every operation | `crash.rs`, and the `power_loss` fuzzer |
//! | A sync precedes each acknowledgement and each reader | `power.rs` |
//! | A cut at any sync of creation, recovery or a summary is safe | `power.rs` |
//! | The harness reports a loss when syncs do nothing | `seeded.rs` |
//! | The journal's recycling, size and frames | `journal.rs` |
//! | A cut at any step of an upgrade from format 1 is safe | `upgrading.rs` |
//! | Promise 3, the guard and repair | `damage.rs`, `rot.rs`, and the `bit_rot` fuzzer |
//! | Promise 4 | `failures.rs` |
//! | No file holds what was erased or redacted | `erasure.rs` |
//! | The lock, a newer format and a clean close | `opening.rs` |
//! | `fork()` | `forking.rs` |
//! | A displaced directory | `tests/cli/displacement.rs` |
//! | Other users cannot read a store | `tests/cli/privacy.rs` |
//! | No bytes make a reader panic or hoard memory | The `records` and `import` fuzzers |
//! | A request fits its budget, and comes back from its record | The `requests` fuzzer |
//! | The rules themselves | The `model` fuzzer, and `tests/model` |
//!
//! `fuzz/run SECONDS FUZZER` runs one fuzzer, and prints its `FUZZ_SEED`. Set that, with
//! `fuzz/corpus` removed, to draw the same inputs again. A failing input is saved under
//! `fuzz/artifacts`. RocksDB's background threads can shift which sync the cut falls on, so a
//! failure may take a few replays to show again.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod crash;
mod damage;
mod disk;
mod driver;
mod erasure;
mod failures;
mod forking;
mod image;
#[allow(dead_code, reason = "shared with other tests")]
#[path = "../support/inputs.rs"]
mod inputs;
mod journal;
mod large;
#[path = "../model/mod.rs"]
mod model;
mod opening;
mod power;
mod rot;
mod seeded;
mod tombstones;
mod upgrading;

use longlog::{Event, Options, Read, Result, Session, Store};

use disk::Disk;
use image::Image;

const KEY: (&str, &str, &str) = ("app", "ada", "chat");

fn open(disk: &Disk) -> Result<Store> {
    // A summary then deletes too, and no index is written at a moment that the test did not choose.
    let mut options = Options::lean();
    // So that text can be found in the files.
    options.compression = false;
    Store::open_with(disk.store(), options)
}

/// A machine that has started again with these files. The store comes last, so that it is dropped first.
fn reboot(image: &Image) -> (Disk, Store) {
    let disk = Disk::holding(image);
    let store = open(&disk).unwrap_or_else(|error| panic!("{error}, with {image:?}"));
    (disk, store)
}

fn event(number: usize) -> Event {
    Event::text("ada", &format!("message {number}")).id(number.to_string())
}

/// Appends `event(0)` and so on, each in a commit of its own.
fn fill(store: &Store, events: usize) -> Session {
    let session = store.session_or_create(KEY).unwrap();
    for number in 0..events {
        session.append(event(number)).unwrap();
    }
    session
}

/// The numbers of a session's events, in the log's order.
fn numbers(session: &Session) -> Vec<usize> {
    session.events(Read::default()).map(|event| event.unwrap().id.parse().unwrap()).collect()
}

fn first(events: usize) -> Vec<usize> {
    (0..events).collect()
}

/// Calls `check` with what a power cut leaves at each sync of `work` in turn, and once it is done.
/// Each run starts from `image`, and the flag says whether the work had returned.
fn cut_at_every_sync(image: &Image, work: impl Fn(&Store), check: impl Fn(&Image, bool)) {
    const CUTS_PER_SYNC: u64 = 3;
    for syncs in 0.. {
        for seed in 0..CUTS_PER_SYNC {
            let (disk, store) = reboot(image);
            disk.cut_power_after(syncs, syncs as u64 * CUTS_PER_SYNC + seed);
            work(&store);
            match disk.take_cut() {
                Some(cut) => check(&cut.image, false),
                None => {
                    assert!(syncs > 0, "the work made no sync");
                    return (0..8).for_each(|seed| check(&disk.power_cut(seed).image, true));
                }
            }
        }
    }
}
