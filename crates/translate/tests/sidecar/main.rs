//! The whole pipeline, from objects to what a sidecar is sent.

#![cfg(test)]

mod model;
mod security;
