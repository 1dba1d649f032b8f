//! Istio's Gateway: the ports that some routers open, and the hosts that they serve there.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use mizzen_collections::{Labels, Text};
use serde::{Deserialize, Deserializer};

use super::{ServerTls, ServerTlsMode, TlsVersion};
use crate::record::{Shape, Unreadable};
use crate::{Faults, Metadata, Protocol};

const SHA256_BYTES: usize = 32;
/// The length of `sun_path`.
const LONGEST_SOCKET_PATH: usize = 107;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Gateway {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: GatewaySpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct GatewaySpec {
    pub selector: Labels,
    pub servers: Vec<Server>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Server {
    pub name: Text,
    pub port: ServerPort,
    pub bind: Text,
    /// Each a host, or `namespace/host` to admit only the routes of that namespace.
    pub hosts: Vec<Text>,
    pub tls: Option<ServerTls>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct ServerPort {
    /// Zero for a Unix socket.
    #[serde(deserialize_with = "port_or_zero")]
    pub number: u16,
    pub protocol: Text,
    pub name: Text,
}

/// A number that is too large must cost only its own server.
fn port_or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
    u32::deserialize(deserializer).map(|number| number.try_into().unwrap_or(0))
}

impl Server {
    pub fn protocol(&self) -> Protocol {
        Protocol::parse(&self.port.protocol)
    }

    pub fn tls_mode(&self) -> Option<ServerTlsMode> {
        self.tls.as_ref().map(|tls| tls.mode)
    }

    /// Whether it takes TLS. On a plain HTTP port, `tls` only asks for redirects.
    pub fn takes_tls(&self) -> bool {
        self.tls.is_some() && !self.protocol().is_http()
    }

    pub fn passes_tls_through(&self) -> bool {
        matches!(self.tls_mode(), Some(ServerTlsMode::Passthrough | ServerTlsMode::AutoPassthrough))
    }

    /// The settings with which it ends its clients' TLS.
    pub fn terminated_tls(&self) -> Option<&ServerTls> {
        self.tls.as_ref().filter(|_| self.takes_tls() && !self.passes_tls_through())
    }

    pub fn redirects_to_https(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.https_redirect)
    }

    /// Its hosts, each with the namespace that it is kept for, if there is one.
    pub fn scoped_hosts(&self) -> impl Iterator<Item = (Option<&str>, &str)> {
        self.hosts.iter().map(|host| match host.split_once('/') {
            Some((namespace, host)) => (Some(namespace).filter(|it| *it != "*"), host),
            None => (None, host.as_str()),
        })
    }

    /// The hosts that routes of `namespace` may serve.
    pub fn hosts_for(&self, namespace: &str) -> impl Iterator<Item = &str> {
        let open =
            self.scoped_hosts().filter(move |(only, _)| only.is_none_or(|it| it == namespace));
        open.map(|(_, host)| host)
    }

    /// A field for which Envoy would reject the server's whole listener, and what is wrong with it.
    pub fn flaw(&self) -> Option<(&'static str, &'static str)> {
        match (self.bind.strip_prefix("unix://"), self.port.number) {
            (Some(path), 0) if (1..=LONGEST_SOCKET_PATH).contains(&path.len()) => {}
            (Some(_), 0) => return Some(("bind", "is too long or too short for a socket's path")),
            (Some(_), _) => return Some(("port.number", "is not 0, as a Unix socket's must be")),
            (None, 0) => return Some(("port.number", "is not from 1 to 65535")),
            (None, _) if self.bind.is_empty() || self.bind.parse::<IpAddr>().is_ok() => {}
            (None, _) => return Some(("bind", "is not an IP address")),
        }
        let tls = self.terminated_tls().filter(|tls| tls.mode != ServerTlsMode::IstioMutual)?;
        let pins = tls.mode != ServerTlsMode::Simple && !tls.credentials().is_empty();
        if pins && !tls.verify_certificate_hash.iter().all(|hash| is_hex_digest(hash)) {
            return Some(("tls.verifyCertificateHash", "is not a list of SHA-256 hashes in hex"));
        }
        if pins && !tls.verify_certificate_spki.iter().all(|hash| is_base64_digest(hash)) {
            return Some((
                "tls.verifyCertificateSpki",
                "is not a list of SHA-256 hashes in base64",
            ));
        }
        let (least, most) = (tls.min_protocol_version, tls.max_protocol_version);
        (most != TlsVersion::Automatic && least > most)
            .then_some(("tls.minProtocolVersion", "is above the maximum"))
    }
}

fn is_hex_digest(text: &str) -> bool {
    let is_hex = |part: &str, digits: usize| {
        part.len() == digits && part.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    is_hex(text, 2 * SHA256_BYTES)
        || (text.split(':').count() == SHA256_BYTES && text.split(':').all(|it| is_hex(it, 2)))
}

fn is_base64_digest(text: &str) -> bool {
    BASE64_STANDARD.decode(text).is_ok_and(|bytes| bytes.len() == SHA256_BYTES)
}

impl Shape for Gateway {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        for (index, server) in self.spec.servers.iter_mut().enumerate() {
            let path = format!("spec.servers[{index}].tls");
            let is_terminated = server.terminated_tls().is_some();
            let Some(tls) = server.tls.as_mut().filter(|_| is_terminated) else { continue };
            tls.check(&path, faults);
            if tls.mode == ServerTlsMode::Simple
                && !tls.credentials().is_empty()
                && !std::mem::take(&mut tls.subject_alt_names).is_empty()
            {
                let message = "SIMPLE asks for no client certificate, so the names are left out";
                faults.left_out(format!("{path}.subjectAltNames"), message.into());
            }
        }
        Ok(())
    }
}
