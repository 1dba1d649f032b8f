//! Reading and watching files.

#![cfg(test)]

mod forms;
mod malformed;
mod secrets;
mod support;
mod wanted;
mod watching;
