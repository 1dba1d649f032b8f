//! Comparing two control planes' output.

#![cfg(test)]

mod blame;
mod fields;
mod intended;
mod routers;
mod sidecars;
mod standing;
mod unloadable;
mod waypoints;
