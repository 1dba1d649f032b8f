//! The `mizzen` binary, tested from outside against real peers. docs/testing.md says how to run it.

mod authentication;
mod bad_input;
mod certificates;
mod envoy;
mod kinds;
mod operation;
mod parity;
mod proxyless;
mod random_ambient;
mod scope;
mod subscriptions;
mod support;
mod traffic;
mod watches;
