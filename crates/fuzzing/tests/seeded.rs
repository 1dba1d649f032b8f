//! Each fuzz target on seeded random bytes.
//!
//! `MIZZEN_FUZZ_SECONDS` has each go on for that long, from `MIZZEN_FIRST_SEED`.

#![cfg(test)]

use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use fastrand::Rng;

fn run(target: fn(&[u8]), seeds: usize, input_bytes: usize) {
    let number = |name| std::env::var(name).map_or(0, |text| text.parse().unwrap());
    let until = Instant::now() + Duration::from_secs(number("MIZZEN_FUZZ_SECONDS"));
    let (mut count, mut failures) = (0, Vec::new());
    for seed in number("MIZZEN_FIRST_SEED").. {
        if count >= seeds && Instant::now() >= until {
            break;
        }
        let (mut input, mut random) = (vec![0; input_bytes], Rng::with_seed(seed));
        random.fill(&mut input);
        if catch_unwind(|| target(&input)).is_err() {
            eprintln!("that was seed {seed}");
            failures.push(seed);
        }
        count += 1;
    }
    eprintln!("{count} inputs");
    assert_eq!(failures, [0; 0], "these seeds failed");
}

#[test]
fn annotations() {
    run(mizzen_fuzzing::annotations, 3, 1000);
}

#[test]
fn files() {
    run(mizzen_fuzzing::files, 5, 1000);
}

#[test]
fn names() {
    run(mizzen_fuzzing::names, 3, 2000);
}

#[test]
fn nodes() {
    run(mizzen_fuzzing::nodes, 3, 600);
}

#[test]
fn objects() {
    run(mizzen_fuzzing::objects, 5, 1000);
}

#[test]
fn requests() {
    #[tokio::main(flavor = "current_thread", start_paused = true)]
    async fn target(input: &[u8]) {
        mizzen_fuzzing::requests(input).await;
    }
    // libFuzzer begins with this.
    target(&[]);
    run(target, 100, 300);
}
