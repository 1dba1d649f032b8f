//! What travels between Mizzen and proxies: generated protobuf types, resources encoded once, and
//! their proto-JSON form. This crate knows nothing of the mesh.

pub mod json;
mod resource;
pub mod type_url;

#[allow(clippy::all, unreachable_pub)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/packages.rs"));
}

pub use generated::*;
pub use resource::{Handles, Resource, Version};
