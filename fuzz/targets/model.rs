//! The rules alone, in memory: every answer must be the model's.

#![no_main]

use longlog_fuzz::driver::{Driver, Failure, items, verify};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run(input).unwrap_or_else(|failure| panic!("{failure}"));
});

fn run(input: &[u8]) -> Result<(), Failure> {
    let mut driver = Driver::new();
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
