//! The statuses of Gateway API's kinds, and what is done without the rights for them.

mod corpus;
pub(crate) mod inputs;
mod restraint;
mod writing;
