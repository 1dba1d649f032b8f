//! The node agent and the CNI plugin, which put a node's pods in the mesh.
//!
//! The plugin is thin: the container runtime runs it for each pod, and it hands the pod's network
//! namespace to the agent. The agent writes the rules that capture the pod's traffic, and passes the
//! namespace on to ztunnel. It also follows labels, so that running pods join and leave.

#![cfg(target_os = "linux")]

mod agent;
mod call;
mod capture;
mod cluster;
mod install;
mod netns;
pub mod plugin;
mod pod;
mod processes;
mod settings;
mod socket;
mod zds;

pub use agent::run;
pub use settings::Settings;
