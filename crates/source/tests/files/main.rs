//! Reading and watching files.

#![cfg(test)]

mod forms;
mod malformed;
mod support;
mod watching;
