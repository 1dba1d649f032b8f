//! The whole pipeline, from objects to what a sidecar is sent.

#![cfg(test)]

mod histories;
#[path = "../common/history.rs"]
mod history;
mod model;
mod security;
