//! Fetching keys. Every connection here is to a server that the test itself started.

#![cfg(test)]

mod addresses;
mod fetching;
mod server;
