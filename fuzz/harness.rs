//! The model and the simulated disk of the test suite, compiled once for all the fuzzers.

#![allow(clippy::new_without_default)]

#[path = "../tests/durability/crash.rs"]
pub mod crash;
#[path = "../tests/durability/disk.rs"]
pub mod disk;
#[path = "../tests/durability/driver.rs"]
pub mod driver;
#[path = "../tests/durability/image.rs"]
pub mod image;
#[path = "../tests/support/inputs.rs"]
pub mod inputs;
#[path = "../tests/model/mod.rs"]
pub mod model;
#[path = "../tests/durability/rot.rs"]
pub mod rot;

use std::fmt::Debug;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Figures that add up over all inputs, and are printed every few seconds.
pub struct Totals<T>(Mutex<Option<(T, Instant)>>);

impl<T: Debug + Default> Totals<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn add(&self, run: impl FnOnce(&mut T) -> Result<(), driver::Failure>) {
        let mut state = self.0.lock().unwrap();
        let (totals, printed) = state.get_or_insert_with(|| (T::default(), Instant::now()));
        run(totals).unwrap_or_else(|failure| panic!("{failure}"));
        if printed.elapsed() > Duration::from_secs(2) {
            *printed = Instant::now();
            eprintln!("so far: {totals:?}");
        }
    }
}
