//! What Envoys and gRPC clients are sent, in both protocols.

mod client;
mod convergence;
mod flow;
mod holds;
mod inquiry;
mod mesh;
mod roster;
mod secrets;
mod subscriptions;
