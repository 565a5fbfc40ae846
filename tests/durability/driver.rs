//! Gives arbitrary operations to a store and to the reference model.

use std::ffi::OsStr;
use std::sync::Arc;

use arbitrary::{Arbitrary, Unstructured};
use longlog::{Clock, Options, Store};

use super::inputs::{ManualClock, SeededIds};
use super::model::{Command, Mismatch, Model, Op, Script};

/// What went wrong, for a person to read.
pub type Failure = Box<dyn std::error::Error>;

/// Each item is drawn from its own stretch of the input, so that a mutation changes only one.
pub const ITEM_BYTES: usize = 64;

pub fn items<'a, T: Arbitrary<'a>>(input: &'a [u8]) -> impl Iterator<Item = T> {
    input.chunks(ITEM_BYTES).map_while(|bytes| T::arbitrary(&mut Unstructured::new(bytes)).ok())
}

pub struct Driver {
    pub model: Model,
    script: Script,
    clock: Arc<ManualClock>,
    options: Options,
}

impl Driver {
    /// The store of every other input is encrypted.
    pub fn new(input: &[u8]) -> Self {
        let (clock, mut options) = (ManualClock::new(), Options::lean());
        options.clock = Some(clock.clone());
        options.ids = SeededIds::new(1);
        let is_encrypted = input.last().is_some_and(|byte| byte % 2 == 1);
        options.encryption_key = "5".repeat(64).parse().ok().filter(|_| is_encrypted);
        // Small write buffers, so that short runs flush. Nothing else differs from production.
        options.memory_budget_bytes = 1 << 20;
        Self { model: Model::default(), script: Script::default(), clock, options }
    }

    pub fn open(&self, location: impl AsRef<OsStr>) -> longlog::Result<Store> {
        Store::open_with(location, self.options.clone())
    }

    /// Makes an operation concrete, and moves the clock to its moment.
    pub fn prepare(&mut self, op: &Op) -> Command {
        let command = self.script.command(op, &self.model, self.clock.now());
        self.clock.advance(command.takes());
        command
    }

    /// Every state that a crash during a command may leave.
    pub fn candidates(&self, command: &Command) -> Vec<Model> {
        self.model.candidates(command, self.clock.now())
    }

    /// Requires the store to answer as the model does. Reopening is left to the caller.
    pub fn run(&mut self, command: &Command, store: &Store) -> Result<(), Failure> {
        let (answer, expected) = (command.run(store), self.model.apply(command, self.clock.now()));
        if answer != expected {
            return Err(format!("{command:?}\n  store: {answer:?}\n  model: {expected:?}").into());
        }
        Ok(())
    }

    /// As [`Driver::run`], for a store at a location that can be opened again.
    pub fn run_at(
        &mut self,
        command: &Command,
        store: &mut Store,
        location: impl AsRef<OsStr>,
    ) -> Result<(), Failure> {
        if let Command::Reopen = command {
            store.close()?;
            *store = self.open(location)?;
            self.model.lose_owners();
        }
        self.run(command, store)
    }
}

/// Runs operations on a store in memory, whose every answer must be the model's.
pub fn in_memory(input: &[u8]) -> Result<(), Failure> {
    let mut driver = Driver::new(input);
    let store = driver.open("memory:")?;
    for (count, op) in (1..).zip(items(input)) {
        let command = driver.prepare(&op);
        driver.run(&command, &store)?;
        // Comparing everything costs as much as many operations.
        if count % 8 == 0 {
            driver.model.check(&store)?;
        }
    }
    driver.model.check(&store)?;
    verify(&store)
}

/// Requires `Store::verify` to find nothing, also in the records that no read shows.
pub fn verify(store: &Store) -> Result<(), Failure> {
    let report = store.verify(|_| {})?;
    if report.is_sound() { Ok(()) } else { Err(format!("{:?}", report.problems).into()) }
}

/// The newest of some states that a store equals, once the process that wrote it is gone.
pub fn recovered_state(store: &Store, states: &[Model]) -> Result<Model, Mismatch> {
    let mut differences = Vec::new();
    for mut state in states.iter().rev().cloned() {
        state.lose_owners();
        match state.check(store) {
            Ok(()) => return Ok(state),
            Err(Mismatch::Differs(how)) => differences.push(how),
            Err(failed) => return Err(failed),
        }
    }
    Err(Mismatch::Differs(format!("it equals no allowed state:\n{}", differences.join("\n"))))
}
