//! Who is calling, and the certificates that let them prove it.
//!
//! An [`Authenticator`] turns a credential into a [`Caller`]. The [`CertificateService`] gives
//! callers certificates from the [`Authority`], which signs with a [`Root`]. With no cluster, a
//! [`StateFolder`] keeps the root and the key of [`LocalTokens`].
//!
//! This crate knows nothing of xDS or of the mesh model.

pub mod authenticate;
pub mod authority;
pub mod csr;
pub mod identity;
mod impersonation;
pub mod root;
mod service;
pub mod state_folder;
pub mod tls;

pub use authenticate::{Authenticator, LocalTokens, PeerCertificate, TokenReviews, Tokens};
pub use authority::{Authority, Lifetimes};
pub use identity::{Caller, Identity, Pod, ServiceAccount};
pub use impersonation::{NodeProxies, Placement};
pub use root::{Root, RootPem};
pub use service::CertificateService;
pub use state_folder::StateFolder;
