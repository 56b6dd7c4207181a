#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tine_fuzz::survive("source", bytes));
