//! The names under which Istio keeps the parts of a CA, in a Secret or in a folder.

use mizzen_identity::{RootPem, Signer, SignerPem, material};

use crate::mounts::Entries;

pub(super) const CERTIFICATE: &str = "ca-cert.pem";
pub(super) const KEY: &str = "ca-key.pem";
pub(super) const ROOTS: &str = "root-cert.pem";
const CHAIN: &str = "cert-chain.pem";
const CRL: &str = "ca-crl.pem";
/// Marks a `cacerts` that holds a control plane's own root.
const GENERATED: &str = "istio-generated";

/// The certificate, key, chain and roots.
const ISTIO_FORM: [&str; 4] = [CERTIFICATE, KEY, CHAIN, ROOTS];
/// The same in a `kubernetes.io/tls` Secret, as cert-manager writes it.
const TLS_FORM: [&str; 4] = ["tls.crt", "tls.key", "ca.crt", "ca.crt"];

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0} is missing")]
    Missing(&'static str),
    #[error("{0}: {1}")]
    Unreadable(&'static str, material::Error),
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    ISTIO_FORM.into_iter().chain(TLS_FORM[..3].iter().copied()).chain([CRL, GENERATED])
}

/// Istio's chart always mounts the folder, so only its content shows that it is in use.
pub(super) fn has_any_part(entries: &Entries) -> bool {
    ISTIO_FORM.iter().chain(&TLS_FORM).any(|name| entries.contains_key(*name))
}

pub(super) fn is_generated(entries: &Entries) -> bool {
    entries.contains_key(GENERATED)
}

pub(super) fn plugged_in(entries: &Entries, reads_crl: bool) -> Result<Signer, Problem> {
    let form = if entries.contains_key(TLS_FORM[0]) { TLS_FORM } else { ISTIO_FORM };
    let [certificate, key, chain, roots] = form.map(|name| part(entries, name));
    let crl = part(entries, CRL).ok().filter(|_| reads_crl).unwrap_or_default();
    let pem = SignerPem { certificate: certificate?, key: key?, chain: chain?, roots: roots?, crl };
    Signer::from_pem(pem).map_err(|error| blame(form, error))
}

/// Like istiod, this reads `root-cert.pem` only in `cacerts`, where it may hold further roots.
/// Elsewhere older releases left it empty, and renewals leave it stale.
pub(super) fn self_signed(entries: &Entries) -> Result<Signer, Problem> {
    let (certificate, key) = (part(entries, CERTIFICATE)?, part(entries, KEY)?);
    let further = part(entries, ROOTS).ok().filter(|_| is_generated(entries)).unwrap_or_default();
    let roots = [certificate, b"\n", further].concat();
    Signer::from_pem(SignerPem { certificate, key, roots: &roots, ..SignerPem::default() })
        .map_err(|error| blame(ISTIO_FORM, error))
}

pub(super) fn of_new_root(RootPem { certificate, key }: RootPem, is_marked: bool) -> Entries {
    let parts = [
        (ROOTS, certificate.clone()),
        (CERTIFICATE, certificate),
        (KEY, key),
        (CHAIN, String::new()),
    ];
    let parts = parts.into_iter().chain(is_marked.then(|| (GENERATED, String::new())));
    parts.map(|(name, pem)| (name.to_owned(), pem.into_bytes())).collect()
}

fn part<'a>(entries: &'a Entries, name: &'static str) -> Result<&'a [u8], Problem> {
    entries.get(name).map(Vec::as_slice).ok_or(Problem::Missing(name))
}

fn blame([certificate, key, chain, roots]: [&'static str; 4], error: material::Error) -> Problem {
    use material::Error;
    let name = match error {
        Error::UnreadableKey | Error::KeyMismatch => key,
        Error::UnreadableChain | Error::BrokenChain => chain,
        Error::UnreadableRoots => roots,
        Error::UnreadableCrl | Error::IncompleteCrl(_) => CRL,
        _ => certificate,
    };
    Problem::Unreadable(name, error)
}

#[cfg(test)]
mod tests {
    use mizzen_identity::RootPolicy;

    use super::*;

    #[test]
    fn either_form_is_read_whole_or_names_what_is_wrong() {
        let root = RootPolicy::default().generate("cluster.local").unwrap();
        let istio = of_new_root(root, true);
        let expected = self_signed(&istio).unwrap();
        assert_eq!(plugged_in(&istio, true).unwrap(), expected);
        let renamed = [CERTIFICATE, KEY, ROOTS].into_iter().zip(TLS_FORM);
        let tls = Entries::from_iter(renamed.map(|(from, to)| (to.into(), istio[from].clone())));
        assert_eq!(plugged_in(&tls, true).unwrap(), expected);

        for (whole, name) in [(&istio, KEY), (&istio, ROOTS), (&tls, "tls.key")] {
            let mut entries = whole.clone();
            entries.insert(name.into(), b"damaged".into());
            assert!(plugged_in(&entries, true).unwrap_err().to_string().starts_with(name));
            entries.remove(name);
            assert!(has_any_part(&entries));
            let problem = plugged_in(&entries, true).unwrap_err();
            assert_eq!(problem.to_string(), format!("{name} is missing"));
        }
    }
}
