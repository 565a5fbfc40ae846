//! Power cuts at any sync: the store must open, and equal the model.

#![no_main]

use longlog_fuzz::Totals;
use longlog_fuzz::crash::{self, Faults};
use longlog_fuzz::disk::Syncs;

static FAULTS: Totals<Faults> = Totals::new();

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    FAULTS.add(|faults| crash::run(input, Syncs::Work, faults));
});
