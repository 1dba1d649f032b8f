//! The crate as its users see it, with real keys, requests and handshakes.
#![cfg(test)]

mod authority;
mod plugged_in;
mod roots;
mod service;
mod state_folder;
mod support;
mod tls;
mod tokens;
