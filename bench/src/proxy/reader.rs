//! Reads delta responses as their bytes arrive. Buffering and decoding each one whole would cost
//! the generator more memory and CPU than the control plane that it measures.

use std::mem;

use anyhow::{Result, ensure};
use bytes::{Buf, BytesMut};
use mizzen_wire::envoy::service::discovery::v3::DeltaDiscoveryResponse;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};

use super::framing::PREFIX_LENGTH;
use super::ledger::{EditionId, Ledger};

const RESOURCES_FIELD: u32 = 2;
/// A key and a length, as varints.
const LONGEST_FIELD_HEADER: usize = 15;

#[derive(Default)]
pub(super) struct Reader {
    unread: BytesMut,
    /// How much of the current response has yet to be read, if one has begun.
    remaining: Option<usize>,
    resources: Vec<EditionId>,
    other_fields: Vec<u8>,
}

impl Reader {
    /// Credits `proxy` with each response that `chunk` completes, and returns those without their
    /// resources.
    pub(super) fn read(
        &mut self,
        chunk: &[u8],
        ledger: &mut Ledger,
        proxy: usize,
    ) -> Result<Vec<DeltaDiscoveryResponse>> {
        ledger.traffic.bytes += chunk.len() as u64;
        self.unread.extend_from_slice(chunk);
        let mut complete = Vec::new();
        loop {
            match self.remaining {
                None if self.unread.len() < PREFIX_LENGTH => break,
                None => {
                    ensure!(self.unread.get_u8() == 0, "a response is compressed");
                    self.remaining = Some(self.unread.get_u32() as usize);
                }
                Some(0) => {
                    let response = DeltaDiscoveryResponse::decode(&self.other_fields[..])?;
                    ledger.deliver(proxy, mem::take(&mut self.resources), &response)?;
                    complete.push(response);
                    self.other_fields.clear();
                    self.remaining = None;
                }
                Some(remaining) => {
                    let Some(length) = self.read_field(remaining, ledger)? else { break };
                    self.unread.advance(length);
                    self.remaining = Some(remaining - length);
                }
            }
        }
        // It grows to the largest resource, which is too much to keep for every proxy.
        if self.unread.is_empty() {
            self.unread = BytesMut::new();
        }
        Ok(complete)
    }

    /// Returns the length of the next field, if all of it has arrived.
    fn read_field(&mut self, remaining: usize, ledger: &mut Ledger) -> Result<Option<usize>> {
        if self.unread.len() < remaining.min(LONGEST_FIELD_HEADER) {
            return Ok(None);
        }
        let mut rest = &self.unread[..];
        let (number, wire_type) = decode_key(&mut rest)?;
        ensure!(wire_type == WireType::LengthDelimited, "field {number} is of no known type");
        let value_length = decode_varint(&mut rest)? as usize;
        let length = value_length.saturating_add(self.unread.len() - rest.len());
        ensure!(length <= remaining, "field {number} runs past the end of its response");
        let Some(value) = rest.get(..value_length) else { return Ok(None) };
        if number == RESOURCES_FIELD {
            self.resources.push(ledger.recognise(value)?);
        } else {
            self.other_fields.extend(&self.unread[..length]);
        }
        Ok(Some(length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mesh::{ChangeKind, Mesh, Subject};
    use crate::proxy::{Envoy, Expected, ProxyKind, Ztunnel, responses};
    use crate::workload::tests::{scoped_mesh, tiny_mesh};

    /// Sends in pieces that split prefixes, keys and values.
    fn send(ledger: &mut Ledger, proxy: usize, resources: impl IntoIterator<Item = Expected>) {
        let mut reader = Reader::default();
        for chunk in responses(resources).chunks(7) {
            reader.read(chunk, ledger, proxy).unwrap();
        }
    }

    fn converged() -> (Mesh, Ledger) {
        let mesh = tiny_mesh(1);
        let mut ledger = Ledger::new(&Ztunnel, 2);
        let slots = ledger.expect(&mesh, mesh.subjects());
        let everything = ledger.owed(&slots);
        for proxy in 0..2 {
            assert!(!ledger.is_settled());
            send(&mut ledger, proxy, everything.clone());
        }
        assert!(ledger.is_settled());
        (mesh, ledger)
    }

    #[test]
    fn a_change_settles_once_the_last_proxy_holds_it() {
        let (mut mesh, mut ledger) = converged();
        for kind in [ChangeKind::Pod; 3].into_iter().chain([ChangeKind::SelectorEdit]) {
            let written = mesh.change(kind).unwrap();
            let slots = ledger.expect(&mesh, written);
            let news = ledger.owed(&slots);
            send(&mut ledger, 0, news.clone());
            assert!(!ledger.is_settled());
            send(&mut ledger, 1, news);
            assert!(ledger.is_settled());
        }
    }

    #[test]
    fn a_sidecar_must_hold_what_is_in_its_scope_and_nothing_else() {
        let mut mesh = scoped_mesh(1);
        let mut ledger = Ledger::new(&Envoy, mesh.sidecars);
        let mut written = Vec::from_iter(mesh.subjects());
        for next in [ChangeKind::PolicyEdit, ChangeKind::RouteEdit, ChangeKind::Pod] {
            let slots = ledger.expect(&mesh, written);
            for resource in ledger.owed(&slots) {
                let everyone = || (0..mesh.sidecars).collect();
                for &proxy in resource.holders.clone().unwrap_or_else(everyone).iter() {
                    assert!(!ledger.is_settled());
                    send(&mut ledger, proxy, [resource.clone()]);
                }
            }
            assert!(ledger.is_settled() && !slots.is_empty());
            written = mesh.change(next).unwrap();
        }
        let cluster = Envoy.expected(&mesh, &written).remove(0);
        let holders = cluster.holders.clone().unwrap();
        let stranger = (0..mesh.sidecars).find(|proxy| !holders.contains(proxy)).unwrap();
        send(&mut ledger, stranger, [cluster]);
        assert!(!ledger.is_settled());
    }

    #[test]
    fn wrong_content_is_rejected_and_shown() {
        let (mut mesh, mut ledger) = converged();
        mesh.pods[0].ready = false;
        send(&mut ledger, 1, Ztunnel.expected(&mesh, &[Subject::Pod(0)]));
        assert!(!ledger.is_settled());
        let complaint = ledger.complaint();
        assert!(complaint.contains(&mesh.pods[0].name) && complaint.contains("UNHEALTHY"));
    }

    #[test]
    fn a_resource_that_should_not_exist_is_rejected() {
        let (mut mesh, mut ledger) = converged();
        mesh.policies[0].name = "stray".into();
        send(&mut ledger, 0, Ztunnel.expected(&mesh, &[Subject::Policy(0)]));
        assert!(!ledger.is_settled());
    }

    #[test]
    fn a_proxy_that_reconnects_must_be_sent_everything_again() {
        let (_, mut ledger) = converged();
        ledger.doubt(0);
        assert!(!ledger.is_settled());
    }
}
