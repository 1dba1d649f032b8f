//! What a proxy says on one stream: its subscriptions, as they follow what it holds, and its ACKs.

use bytes::Bytes;
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};

use super::framing::frame;
use super::{Ledger, Slot};

/// One type that a kind of proxy asks for.
pub(crate) struct Subscription {
    pub type_url: &'static str,
    /// The type whose resources name those to ask for. Without one, it asks for all.
    pub named_by: Option<&'static str>,
    /// Whether a proxy that starts asks only once every earlier request has been answered.
    pub follows_warming: bool,
}

#[derive(Default)]
struct Watch {
    is_open: bool,
    is_answered: bool,
    names: Vec<Slot>,
}

pub(super) struct Conversation {
    proxy: usize,
    /// Until the first request has taken it.
    node: Option<Node>,
    watches: Vec<(&'static Subscription, Watch)>,
}

impl Conversation {
    pub(super) fn new(proxy: usize, node: Node, types: &'static [Subscription]) -> Self {
        let watches = types.iter().map(|subscription| (subscription, Watch::default())).collect();
        Self { proxy, node: Some(node), watches }
    }

    pub(super) fn open(&mut self, ledger: &mut Ledger) -> Vec<Bytes> {
        self.subscribe(ledger, None)
    }

    pub(super) fn answer(
        &mut self,
        ledger: &mut Ledger,
        DeltaDiscoveryResponse { type_url, nonce, .. }: DeltaDiscoveryResponse,
    ) -> Vec<Bytes> {
        for (subscription, watch) in &mut self.watches {
            watch.is_answered |= subscription.type_url == type_url;
        }
        let mut requests = self.subscribe(ledger, Some(&type_url));
        let ack = DeltaDiscoveryRequest { type_url, response_nonce: nonce, ..Default::default() };
        requests.push(frame(&ack, &[]));
        requests
    }

    /// The requests that are due at the start of a stream, or now that a type has been `answered`.
    fn subscribe(&mut self, ledger: &mut Ledger, answered: Option<&str>) -> Vec<Bytes> {
        let (mut requests, mut is_warming) = (Vec::new(), false);
        for (subscription, watch) in &mut self.watches {
            let Subscription { type_url, named_by, follows_warming } = **subscription;
            let mut request = DeltaDiscoveryRequest::default();
            if let Some(parent) = named_by.filter(|&parent| answered.is_none_or(|it| it == parent))
            {
                let wanted = ledger.dependencies(self.proxy, parent);
                let name = |&slot: &Slot| ledger.name(slot).1.to_owned();
                let dropped = difference(&watch.names, &wanted);
                request.resource_names_subscribe =
                    difference(&wanted, &watch.names).iter().map(name).collect();
                request.resource_names_unsubscribe = dropped.iter().map(name).collect();
                dropped.into_iter().for_each(|slot| ledger.discard(self.proxy, slot));
                watch.names = wanted;
            }
            let listing = match answered {
                None => ledger.listing(self.proxy, type_url),
                Some(_) => Vec::new(),
            };
            let must_wait = follows_warming && is_warming && listing.is_empty();
            let opens = named_by.is_none() && !watch.is_open && !must_wait;
            if opens || request != DeltaDiscoveryRequest::default() {
                (request.type_url, request.node) = (type_url.into(), self.node.take());
                requests.push(frame(&request, &listing));
                watch.is_open = true;
            }
            is_warming |= watch.is_open && !watch.is_answered;
        }
        requests
    }
}

fn difference(these: &[Slot], sorted_others: &[Slot]) -> Vec<Slot> {
    these.iter().copied().filter(|slot| sorted_others.binary_search(slot).is_err()).collect()
}

#[cfg(test)]
mod tests {
    use mizzen_wire::envoy::config::cluster::v3::{Cluster, cluster::EdsClusterConfig};
    use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, short_name};
    use prost::Message;

    use super::*;
    use crate::proxy::framing::PREFIX_LENGTH;
    use crate::proxy::reader::Reader;
    use crate::proxy::{Envoy, Expected, ProxyKind, responses};

    fn summary(frames: Vec<Bytes>) -> String {
        let requests = frames.iter().map(|frame| {
            let request = DeltaDiscoveryRequest::decode(&frame[PREFIX_LENGTH..]).unwrap();
            let marked = (request.resource_names_subscribe.iter().map(|name| format!(" +{name}")))
                .chain(request.resource_names_unsubscribe.iter().map(|name| format!(" -{name}")))
                .chain(request.initial_resource_versions.keys().map(|name| format!(" has {name}")));
            let ack = if request.response_nonce.is_empty() { "" } else { " ACK" };
            format!("{}{}{ack}", short_name(&request.type_url), String::from_iter(marked))
        });
        Vec::from_iter(requests).join(", ")
    }

    #[test]
    fn an_envoy_warms_its_clusters_before_it_asks_for_listeners_and_resumes_what_it_holds() {
        let connect = || Conversation::new(0, Node::default(), Envoy.types());
        let (mut ledger, mut conversation) = (Ledger::new(&Envoy, 1), connect());
        assert_eq!(summary(conversation.open(&mut ledger)), "Cluster");

        let mut send = |ledger: &mut Ledger, type_url, body: Option<Vec<u8>>| {
            let (name, body) = ("web".into(), body.map(Bytes::from));
            let bytes = responses([Expected { type_url, name, body, holders: None }]);
            let response = Reader::default().read(&bytes, ledger, 0).unwrap().remove(0);
            summary(conversation.answer(ledger, response))
        };
        let discovery = EdsClusterConfig { service_name: "web".into(), ..Default::default() };
        let cluster = Cluster { eds_cluster_config: Some(discovery), ..Default::default() };
        assert_eq!(
            send(&mut ledger, CLUSTER, Some(cluster.encode_to_vec())),
            "ClusterLoadAssignment +web, Cluster ACK"
        );
        assert_eq!(
            send(&mut ledger, ASSIGNMENT, Some(Vec::new())),
            "Listener, ClusterLoadAssignment ACK"
        );
        assert_eq!(
            summary(connect().open(&mut ledger)),
            "Cluster has web, ClusterLoadAssignment +web has web"
        );
        assert_eq!(send(&mut ledger, CLUSTER, None), "ClusterLoadAssignment -web, Cluster ACK");
    }
}
