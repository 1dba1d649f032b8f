//! The Secret that holds the mesh's root, in the form that istiod reads and writes.

use std::io;
use std::path::{Path, PathBuf};

use backon::Retryable;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ObjectMeta, PostParams};
use mizzen_identity::{Root, RootPem, root};

use crate::request::{BACKOFF, describe, is_transient, timely};

const NAME: &str = "istio-ca-secret";
const TYPE: &str = "istio.io/ca-root";
const CERTIFICATE: &str = "ca-cert.pem";
const KEY: &str = "ca-key.pem";
const BUNDLE: &str = "root-cert.pem";

const PLUGGED_IN_SECRET: &str = "cacerts";
/// Istio's chart always mounts the folder, so only these files show that it is in use.
const PLUGGED_IN_FILES: [&str; 7] =
    [CERTIFICATE, KEY, BUNDLE, "cert-chain.pem", "tls.crt", "tls.key", "ca.crt"];

/// The default of istiod's `ROOT_CA_DIR`.
pub const PLUGGED_IN_FOLDER: &str = "./etc/cacerts";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} holds a plugged-in CA, which is not supported yet; \
         starting with another root would split the mesh"
    )]
    PluggedIn(String),
    #[error("cannot tell whether {} holds a plugged-in CA: {error}", path.display())]
    PluggedInUnknown { path: PathBuf, error: io::Error },
    #[error("cannot {action} Secret {namespace}/{name}: {}", describe(error))]
    Api { action: &'static str, namespace: String, name: &'static str, error: Box<kube::Error> },
    #[error(
        "cannot use {CERTIFICATE} and {KEY} of Secret {namespace}/{NAME}: {error}; \
         restore the Secret, or delete it to give the mesh a new root"
    )]
    Unreadable { namespace: String, error: root::Error },
    #[error("cannot generate a root: {0}")]
    Generate(root::Error),
}

/// The root in `namespace`, which is created if there is none and is never replaced.
/// This waits for as long as the API server is out of reach.
pub async fn load_or_create_root(
    client: kube::Client,
    namespace: &str,
    trust_domain: &str,
    plugged_in_folder: &Path,
) -> Result<Root, Error> {
    refuse_plugged_in_files(plugged_in_folder)?;
    let api = Api::namespaced(client, namespace);
    // A replica that loses the race to create gets a conflict, and then reads the winner's root.
    let secret = (|| get_or_create(&api, namespace, trust_domain))
        .retry(BACKOFF)
        .when(|error| matches!(error, Error::Api { error, .. } if is_transient(error)))
        .notify(|error, delay| tracing::warn!(%error, ?delay, "will try again to load the root"))
        .await?;
    read(&secret).map_err(|error| Error::Unreadable { namespace: namespace.to_owned(), error })
}

fn refuse_plugged_in_files(folder: &Path) -> Result<(), Error> {
    for path in PLUGGED_IN_FILES.map(|name| folder.join(name)) {
        match path.try_exists() {
            Ok(false) => {}
            Ok(true) => return Err(Error::PluggedIn(folder.display().to_string())),
            Err(error) => return Err(Error::PluggedInUnknown { path, error }),
        }
    }
    Ok(())
}

async fn get_or_create(
    api: &Api<Secret>,
    namespace: &str,
    trust_domain: &str,
) -> Result<Secret, Error> {
    let failed = |action, name| {
        move |error| Error::Api {
            action,
            namespace: namespace.into(),
            name,
            error: Box::new(error),
        }
    };
    let plugged_in = timely(api.get_metadata_opt(PLUGGED_IN_SECRET)).await;
    if plugged_in.map_err(failed("look for", PLUGGED_IN_SECRET))?.is_some() {
        return Err(Error::PluggedIn(format!("Secret {namespace}/{PLUGGED_IN_SECRET}")));
    }
    if let Some(secret) = timely(api.get_opt(NAME)).await.map_err(failed("read", NAME))? {
        return Ok(secret);
    }

    // This blocks, but only once in the life of a mesh and before anything is served.
    let secret = to_secret(RootPem::generate(trust_domain).map_err(Error::Generate)?);
    let created = timely(api.create(&PostParams::default(), &secret)).await;
    let created = created.map_err(failed("create", NAME))?;
    tracing::info!(namespace, secret = NAME, "created a self-signed root");
    Ok(created)
}

fn to_secret(RootPem { certificate, key }: RootPem) -> Secret {
    let data = [(BUNDLE, certificate.clone()), (CERTIFICATE, certificate), (KEY, key)];
    Secret {
        metadata: ObjectMeta { name: Some(NAME.into()), ..ObjectMeta::default() },
        type_: Some(TYPE.into()),
        data: Some(data.map(|(name, pem)| (name.into(), ByteString(pem.into_bytes()))).into()),
        ..Secret::default()
    }
}

/// Like istiod, this ignores `root-cert.pem`, which older releases left empty.
fn read(secret: &Secret) -> Result<Root, root::Error> {
    let entry = |name| secret.data.as_ref().and_then(|data| data.get(name));
    let bytes = |name| entry(name).map_or(&[][..], |value| &value.0);
    Root::from_pem(bytes(CERTIFICATE), bytes(KEY))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_new_secret_has_istios_form_and_reads_back() {
        let mut secret = to_secret(RootPem::generate("cluster.local").unwrap());
        let root = read(&secret).unwrap();
        assert_eq!(secret.type_.as_deref(), Some("istio.io/ca-root"));
        let data = secret.data.as_mut().unwrap();
        assert!(data.keys().eq(["ca-cert.pem", "ca-key.pem", "root-cert.pem"]));
        assert_eq!(data["root-cert.pem"].0, root.bundle().as_bytes());

        data.remove("ca-key.pem");
        assert!(matches!(read(&secret), Err(root::Error::UnreadableKey)));
    }

    #[test]
    fn an_empty_mount_is_no_plugged_in_ca_but_part_of_one_is() {
        let folder = tempfile::tempdir().unwrap();
        assert!(refuse_plugged_in_files(&folder.path().join("absent")).is_ok());
        fs::create_dir(folder.path().join("..data")).unwrap();
        assert!(refuse_plugged_in_files(folder.path()).is_ok());
        fs::write(folder.path().join("tls.crt"), "").unwrap();
        assert!(matches!(refuse_plugged_in_files(folder.path()), Err(Error::PluggedIn(_))));
    }
}
