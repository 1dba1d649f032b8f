//! Everything that the control plane writes to the cluster.

mod request;
mod root_config_map;
pub mod root_secret;

pub use root_config_map::{ROOT_CONFIG_MAP, publish_root};
pub use root_secret::load_or_create_root;
