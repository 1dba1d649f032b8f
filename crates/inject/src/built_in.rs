//! The templates that need no ConfigMap. They build values and never text, so nothing that a pod
//! says can be taken for structure.

mod capture;
mod deployed_pod;
pub(crate) mod deployment;
mod environment;
mod gateway;
mod grpc;
mod parts;
mod sidecar;
mod storage;

use serde_json::Value;

use crate::input::Input;

type Template = fn(&Input<'_>) -> Value;

pub(crate) const TEMPLATES: [(&str, Template); 4] = [
    ("sidecar", sidecar::partial_pod),
    ("gateway", gateway::partial_pod),
    ("grpc-agent", grpc::with_agent),
    ("grpc-simple", grpc::without_agent),
];
