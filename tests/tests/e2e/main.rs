//! The `mizzen` binary, tested from outside against real peers. docs/testing.md says how to run it.

mod authentication;
mod bad_input;
mod certificates;
mod chart;
mod debug;
mod envoy;
mod injection;
mod istioctl;
mod kinds;
mod leadership;
mod mesh_config;
mod monitoring;
mod operation;
mod parity;
mod proxyless;
mod random_ambient;
mod read_only;
mod scope;
mod statuses;
mod subscriptions;
mod support;
mod traffic;
mod trial;
mod validation;
mod watches;
