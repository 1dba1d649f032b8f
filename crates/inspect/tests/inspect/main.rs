//! Comparing two control planes' output.

#![cfg(test)]

mod fields;
mod intended;
mod sidecars;
mod unloadable;
