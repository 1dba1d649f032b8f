//! The `mizzen` binary, with no cluster.

#![cfg(test)]

mod check;
mod cni;
mod coverage;
mod diff;
mod envoy_policy_corpus;
mod exit_codes;
mod explain;
mod inject;
mod limits;
mod parity;
mod policy_corpus;
mod preflight;
mod remotes;
mod routers;
mod serve;
mod support;
mod token_keys;
