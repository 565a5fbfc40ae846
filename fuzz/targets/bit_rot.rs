//! Flipped bits, zeros, and short or missing files: the right answer or an error.

#![no_main]

use longlog_fuzz::Totals;
use longlog_fuzz::rot::{self, Verdicts};

static VERDICTS: Totals<Verdicts> = Totals::new();

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    VERDICTS.add(|verdicts| rot::run(input, verdicts));
});
