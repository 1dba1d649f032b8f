//! Explanations on small meshes. The end-to-end tests compare verdicts with real proxies'.

#![cfg(test)]

mod ambient;
mod gateways;
mod reach;
mod requests;
mod sidecars;
mod support;
