//! The whole pipeline, from objects to what a ztunnel is sent.

#![cfg(test)]

mod authorization;
mod cluster_histories;
mod clusters;
mod fail_closed;
mod histories;
#[path = "../common/history.rs"]
mod history;
mod instances;
mod mtls;
mod services;
mod support;
mod verdict;
mod work;
