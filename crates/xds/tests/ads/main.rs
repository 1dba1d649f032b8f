//! The discovery service, through in-memory bodies and with a paused clock.

#![cfg(test)]

mod census;
mod convergence;
mod envoy;
mod flow;
mod inquiry;
mod on_demand;
mod ordering;
mod requests;
mod support;
