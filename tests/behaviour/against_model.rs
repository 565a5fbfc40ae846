//! Random operations, given to a store and to the reference model, which must then agree.
//!
//! `LONGLOG_MODEL_CASES` sets the number of cases for each backend, and `LONGLOG_MODEL_SEED` which.

use arbitrary::{Arbitrary, Unstructured};
use longlog::Clock;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

use crate::model::{Command, Model, Op, Script};
use crate::support::{Backend, Site, on_every_backend};

on_every_backend![a_store_does_what_the_model_does];

fn a_store_does_what_the_model_does(site: Site) -> longlog::Result<()> {
    let usual_cases = if site.backend == Backend::Memory { 96 } else { 6 };
    let config = Config {
        cases: setting("LONGLOG_MODEL_CASES").unwrap_or(usual_cases),
        rng_seed: RngSeed::Fixed(setting("LONGLOG_MODEL_SEED").unwrap_or(site.backend as u64)),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    };
    // Drawn as bytes, so that the fuzzers share the operations, and shrunk by leaving some out.
    let op = any::<[u64; 8]>().no_shrink().prop_map(|words| {
        let bytes = words.map(u64::to_le_bytes).concat();
        Op::arbitrary(&mut Unstructured::new(&bytes)).expect("any bytes make an operation")
    });
    let outcome = TestRunner::new(config).run(&prop::collection::vec(op, 1..120), |ops| {
        let mut story = Vec::new();
        play(&Site::new(site.backend), &ops, &mut story).map_err(|failure| {
            let story: String = story.iter().map(|line| format!("{line:?}\n")).collect();
            TestCaseError::fail(format!("after\n{story}{failure}"))
        })
    });
    match outcome {
        Ok(()) => Ok(()),
        Err(TestError::Fail(reason, _) | TestError::Abort(reason)) => panic!("{reason}"),
    }
}

fn play(
    site: &Site,
    ops: &[Op],
    story: &mut Vec<Command>,
) -> Result<(), Box<dyn std::error::Error>> {
    let (mut store, mut model, mut script) = (site.open()?, Model::default(), Script::default());
    // Every answer is compared. A full check takes many reads, which are slow outside memory.
    let check_every = if site.backend == Backend::Memory { 1 } else { 10 };
    for (op, left) in ops.iter().zip((0..ops.len()).rev()) {
        let command = script.command(op, &model, site.clock.now());
        story.push(command.clone());
        site.clock.advance(command.takes());
        if let Command::Reopen = command {
            store = site.reopen(store)?;
            if site.hosts_owners() {
                model.lose_owners();
            }
        }
        let (answer, expected) = (command.run(&store), model.apply(&command, site.clock.now()));
        if answer != expected {
            return Err(format!("the answer\n  store: {answer:?}\n  model: {expected:?}").into());
        }
        if left % check_every == 0 {
            model.check(&store)?;
        }
        if left % 10 == 0 {
            let report = store.verify(|_| {})?;
            if !report.is_sound() {
                return Err(format!("verify: {report:?}").into());
            }
        }
    }
    Ok(())
}

fn setting<T: std::str::FromStr<Err: std::fmt::Debug>>(variable: &str) -> Option<T> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}
