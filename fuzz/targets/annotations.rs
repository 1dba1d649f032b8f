#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mizzen_fuzzing::annotations(input));
