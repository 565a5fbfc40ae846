//! The rules alone, in memory: every answer must be the model's.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    longlog_fuzz::driver::in_memory(input).unwrap_or_else(|failure| panic!("{failure}"));
});
