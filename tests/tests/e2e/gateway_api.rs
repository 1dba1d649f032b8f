//! The statuses of Gateway API's kinds.

mod corpus;
pub(crate) mod inputs;
mod writing;
