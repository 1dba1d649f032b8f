//! The delta protocol, through in-memory bodies and with a paused clock.

#![cfg(test)]

mod convergence;
mod flow;
mod on_demand;
mod ordering;
mod requests;
mod support;
