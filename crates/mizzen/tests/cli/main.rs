//! The `mizzen` binary, with no cluster.

#![cfg(test)]

mod coverage;
mod envoy_policy_corpus;
mod exit_codes;
mod inject;
mod parity;
mod policy_corpus;
mod preflight;
mod routers;
mod serve;
mod support;
mod token_keys;
