//! The fuzzers' harnesses, on a few fixed inputs.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use crate::crash::{self, Faults};
use crate::disk::{Synced, Syncs};
use crate::driver::{self, ITEM_BYTES};
use crate::rot::{self, Verdict, Verdicts};

fn input(seed: u64, items: usize) -> Vec<u8> {
    let mut bytes = vec![0; items * ITEM_BYTES];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[test]
fn after_any_power_cut_the_store_equals_the_model() {
    /// These rewind or fork to a point that only an earlier rewind had made part of an invocation.
    const RARE: [u64; 4] =
        [7182224298883352543, 8757360487058465802, 12963655207478836121, 16235817095945503305];
    let mut faults = Faults::default();
    for seed in (0..12).chain(RARE) {
        let outcome = crash::run(&input(seed, 50), Syncs::Work, &mut faults);
        outcome.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
    for kind in [Synced::Journal, Synced::Table, Synced::Manifest, Synced::Directory] {
        assert!(faults.cuts.contains_key(&Some(kind)), "{faults:?}");
    }
    assert!(faults.torn * faults.during_recovery * faults.failed_syncs > 0, "{faults:?}");
}

/// On every core, and without the fuzzer's instrumentation, which would take most of the time.
#[test]
#[ignore = "`make power-cuts` runs it, for as long as it is asked to"]
fn many_power_cuts() {
    let wanted: u64 = std::env::var("POWER_CUTS").unwrap().parse().unwrap();
    let (made, started) = (AtomicU64::new(0), Instant::now());
    let cut_power = || {
        let mut faults = Faults::default();
        for run in 1_u64.. {
            let (seed, before) = (fastrand::u64(..), faults.cycles);
            if let Err(failure) = crash::run(&input(seed, 50), Syncs::Work, &mut faults) {
                made.store(wanted, Ordering::Relaxed);
                panic!("seed {seed}: {failure}");
            }
            let total = made.fetch_add(faults.cycles - before, Ordering::Relaxed);
            let total = total + faults.cycles - before;
            if total >= wanted || run % 100 == 0 {
                println!("{total} cuts after {:.0?}; on this core: {faults:?}", started.elapsed());
            }
            if total >= wanted {
                break;
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(cut_power);
        }
    });
}

#[test]
fn the_harness_reports_the_loss_when_syncs_do_nothing() {
    for (seed, syncs) in (0..).zip([Syncs::Lie, Syncs::Lie, Syncs::LieAbout(Synced::Journal)]) {
        let failure = crash::run(&input(seed, 50), syncs, &mut Faults::default()).unwrap_err();
        let failure = failure.to_string();
        assert!(failure.contains("no allowed state") || failure.contains("damaged"), "{failure}");
    }
}

#[test]
fn rotten_files_give_the_right_answer_or_an_error() {
    let mut verdicts = Verdicts::new();
    for seed in 0..24 {
        let outcome = rot::run(&input(seed, 30), &mut verdicts);
        outcome.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
    for verdict in
        [Verdict::RightAnswer, Verdict::RefusedThenRepaired, Verdict::RefusedBeyondRepair]
    {
        assert!(verdicts.contains_key(&verdict), "{verdicts:?}");
    }
}

/// Zeros draw a turn, and ones a flood of an isolated task's events. Random bytes never do this.
#[test]
fn the_model_agrees_where_floods_of_isolated_events_hide_a_message() {
    let mut bytes = [0; 12 * ITEM_BYTES];
    bytes[3 * ITEM_BYTES..5 * ITEM_BYTES].fill(u8::MAX);
    bytes.iter_mut().step_by(ITEM_BYTES).for_each(|session| *session = 0);
    driver::in_memory(&bytes).unwrap();
}
