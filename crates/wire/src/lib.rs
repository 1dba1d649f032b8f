//! What travels between Mizzen and proxies: generated protobuf types, resources encoded once, and
//! their proto-JSON form. This crate knows nothing of the mesh.

mod any;
pub mod json;
mod proxy_resources;
mod resource;
pub mod type_url;

#[allow(clippy::all, unreachable_pub)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/packages.rs"));
}

pub use any::pack;
pub use generated::*;
pub use proxy_resources::{
    AssignmentId, AssignmentTable, ProxyResources, ProxySecrets, ResourceSet,
};
pub use resource::{Chunk, Handles, Resource, Samples, Version};
