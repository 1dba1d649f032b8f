//! The injector, from the text of its settings to the pods it gives.

#![cfg(test)]

mod corpus;
mod deployments;
mod functions;
mod limits;
mod settings;
mod support;
mod text_stays_text;
