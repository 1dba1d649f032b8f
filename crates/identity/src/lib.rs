//! Who is calling, and the certificates that let them prove it.
//!
//! An [`Authenticator`] turns a credential into a [`Caller`]. The [`CertificateService`] gives
//! callers certificates from the [`Authority`], which signs with the current [`Signer`]. With no
//! cluster, a [`StateFolder`] keeps the root and the key of [`LocalTokens`].
//!
//! This crate knows nothing of xDS or of the mesh model.

mod access_reviews;
pub mod authenticate;
pub mod authority;
pub mod csr;
mod der;
pub mod identity;
mod impersonation;
pub mod material;
mod root;
mod service;
mod signer;
pub mod state_folder;
pub mod tls;
mod trust;

pub use access_reviews::{Access, AccessReviews};
pub use authenticate::{
    Aliases, Authenticator, Clusters, LocalTokens, PeerCertificate, RemoteReviews, TokenReviews,
    Tokens,
};
pub use authority::{Authority, Lifetimes};
pub use identity::{Caller, Identity, Pod, ServiceAccount};
pub use impersonation::{NodeProxies, Placement};
pub use root::{RootPem, RootPolicy};
pub use service::CertificateService;
pub use signer::{Signer, SignerPem};
pub use state_folder::StateFolder;
pub use trust::Trust;
