//! Reading and watching files.

#![cfg(test)]

mod forms;
mod malformed;
mod positions;
mod secrets;
mod support;
mod wanted;
mod watching;
