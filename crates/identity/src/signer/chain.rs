//! Checks that catch a wrongly assembled CA before any proxy is given it.

use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use x509_parser::certificate::X509Certificate;
use x509_parser::error::X509Error;

use crate::material::{Error, is_self_issued, parse};

/// The certificates from `signer` up to one of `roots`, both included.
pub(super) fn path<'a>(
    signer: &'a CertificateDer<'_>,
    chain: &'a [CertificateDer<'_>],
    roots: &'a [CertificateDer<'_>],
) -> Option<Vec<X509Certificate<'a>>> {
    let mut path = vec![parse(signer).ok()?];
    let roots = Vec::from_iter(roots.iter().filter_map(|root| parse(root).ok()));
    let mut unused = Vec::from_iter(chain.iter().filter_map(|link| parse(link).ok()));
    loop {
        let last = path.last()?;
        let is_root = |root: &X509Certificate<'_>| {
            root.subject().as_raw() == last.subject().as_raw()
                && root.public_key().raw == last.public_key().raw
        };
        if roots.iter().any(is_root) {
            return Some(path);
        }
        let is_issuer = |issuer: &X509Certificate<'_>| {
            issuer.is_ca()
                && issuer.subject().as_raw() == last.issuer().as_raw()
                && is_not_refuted(last.verify_signature(Some(issuer.public_key())))
        };
        let next = match roots.iter().find(|root| is_issuer(root)) {
            Some(root) => root.clone(),
            None => {
                let found = unused.iter().position(|it| !is_self_issued(it) && is_issuer(it))?;
                unused.swap_remove(found)
            }
        };
        path.push(next);
    }
}

/// Given any revocation list, Envoy wants one from each authority on a peer's path.
pub(super) fn check_revocations(
    path: &[X509Certificate<'_>],
    lists: &[CertificateRevocationListDer<'_>],
) -> Result<(), Error> {
    let lists = lists.iter().map(|list| x509_parser::parse_x509_crl(list));
    let lists = lists.collect::<Result<Vec<_>, _>>().map_err(|_| Error::UnreadableCrl)?;
    let has_list = |authority: &X509Certificate<'_>| {
        lists.iter().any(|(_, list)| {
            list.issuer().as_raw() == authority.subject().as_raw()
                && is_not_refuted(list.verify_signature(authority.public_key()))
        })
    };
    match path.iter().find(|authority| !lists.is_empty() && !has_list(authority)) {
        Some(authority) => Err(Error::IncompleteCrl(authority.subject().to_string())),
        None => Ok(()),
    }
}

/// Peers may know algorithms that we do not, and it is their check that protects them.
fn is_not_refuted(verdict: Result<(), X509Error>) -> bool {
    matches!(verdict, Ok(()) | Err(X509Error::SignatureUnsupportedAlgorithm))
}
