#![no_main]

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn target(input: &[u8]) {
    mizzen_fuzzing::requests(input).await;
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| target(input));
