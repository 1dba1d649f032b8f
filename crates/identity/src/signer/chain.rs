//! Checks that catch a wrongly assembled CA before any proxy is given it.

use std::cmp::Reverse;

use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use x509_parser::certificate::X509Certificate;
use x509_parser::x509::X509Version;

use crate::material::{Error, is_list_of, is_self_signed, is_signed_by, parse};

/// The certificates from `signer` up to one of `roots`, both included.
pub(super) fn path<'a>(
    signer: &'a CertificateDer<'_>,
    chain: &'a [CertificateDer<'_>],
    roots: &'a [CertificateDer<'_>],
) -> Option<Vec<X509Certificate<'a>>> {
    let mut path = vec![parse(signer).ok()?];
    let (roots, mut unused) = (candidates(roots), candidates(chain));
    loop {
        let last = path.last()?;
        let is_root = |root: &X509Certificate<'_>| {
            root.subject().as_raw() == last.subject().as_raw()
                && root.public_key().raw == last.public_key().raw
        };
        if roots.iter().any(is_root) {
            return Some(path);
        }
        // Version 1 cannot say that it is an authority.
        let is_issuer = |issuer: &X509Certificate<'_>, is_trusted: bool| {
            (issuer.is_ca() || is_trusted && issuer.version() == X509Version::V1)
                && is_signed_by(last, issuer)
        };
        let next = match roots.iter().find(|root| is_issuer(root, true)) {
            Some(root) => root.clone(),
            None => {
                let is_link = |it: &_| is_issuer(it, false) && !is_self_signed(it);
                unused.remove(unused.iter().position(is_link)?)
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
    for authority in path.iter().filter(|_| !lists.is_empty()) {
        let name = authority.subject().to_string();
        if !lists.iter().any(|(_, list)| is_list_of(list, authority)) {
            return Err(Error::IncompleteCrl(name));
        }
        if authority.key_usage().is_ok_and(|usage| usage.is_some_and(|it| !it.value.crl_sign())) {
            return Err(Error::MayNotRevoke(name));
        }
    }
    Ok(())
}

/// Those that are in force come first, since an expired copy may stand beside its renewal.
fn candidates<'a>(all: &'a [CertificateDer<'_>]) -> Vec<X509Certificate<'a>> {
    let mut parsed = Vec::from_iter(all.iter().filter_map(|it| parse(it).ok()));
    parsed.sort_by_key(|it| (!it.validity().is_valid(), Reverse(it.validity().not_after)));
    parsed
}
