//! Verdicts on objects, and the generated definitions.

#![allow(clippy::unwrap_used)]

mod definitions;
mod ingest;
mod support;
mod verdicts;
