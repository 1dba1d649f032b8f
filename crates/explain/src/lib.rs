//! Follows a request through the config that the proxies on its way are sent, and traces what
//! decides its fate back to objects. This crate does no I/O.
//!
//! Only Kubernetes' own part is modelled from objects: DNS, kube-proxy, and which pods have a proxy.

mod answer;
mod condition;
mod directory;
mod envoy;
mod flow;
mod lines;
mod merge;
mod message;
mod network;
mod origins;
mod reach;
mod request;
mod rules;
mod session;
mod walk;
mod ztunnel;

use std::net::IpAddr;

use mizzen_api::ObjectKey;
use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;

pub use self::answer::{Cause, Endpoint, Explanation, Fact, Hop, HopKind, Miss, Path, Verdict};
use self::directory::{Directory, Member, OUTSIDE, Resolved};
use self::flow::Flow;
pub use self::lines::{Line, Tone};
pub use self::reach::{Access, Focus, Reach, ServiceReach, Source, parties, reach, reach_among};
use self::request::Call;
pub use self::request::{Error, Request, header};
pub use self::session::inputs_of;
use self::session::{MOST_PROXIES, Session};
use self::walk::Walk;

/// It connects proxies to `pipeline` for as long as it runs, so that must not be a server's.
pub fn explain(
    pipeline: &mut Pipeline,
    settings: &Settings,
    request: &Request,
) -> Result<Explanation, Error> {
    let call = request.call()?;
    Session::new(pipeline, settings, MOST_PROXIES).settle(|session| {
        let walk = Walk::new(session);
        let Start { client, address, to } = walk.start(request, &call)?;
        let mut flow = Flow::new(&call, address, true);
        if client.is_none() {
            flow.enter(HopKind::Outside, &address.to_string());
        }
        walk.branch(&flow, 1.0, |flow| walk.dial(client, &to, flow));
        let paths = merge::merged(walk.paths.take());
        Ok(Explanation {
            request: call.description.clone(),
            from: client.map_or_else(|| address.to_string(), |client| client.name.clone()),
            verdict: Verdict::of_all(paths.iter().map(|path| path.verdict)),
            paths,
        })
    })
}

/// Each pod that is running, with the proxy that it has. [`HopKind::Pod`] stands for none.
pub fn proxies(pipeline: &Pipeline, settings: &Settings) -> Vec<(ObjectKey, HopKind)> {
    Directory::new(pipeline, settings).pods.into_iter().map(|it| (it.key, it.proxy)).collect()
}

struct Start<'a> {
    /// Absent for one outside the cluster.
    client: Option<&'a Member>,
    address: IpAddr,
    to: Resolved,
}

impl<'a> Walk<'a> {
    fn start(&self, request: &Request, call: &Call) -> Result<Start<'a>, Error> {
        let (directory, from) = (self.directory, request.from.as_str());
        let named = from.strip_prefix("gateway/").filter(|path| path.contains('/'));
        let (client, address, entrance) = match (from.parse(), named) {
            (Ok(address), _) => (directory.pod_at(address), address, None),
            (_, Some(gateway)) => (None, OUTSIDE, Some(gateway)),
            _ => match directory.pod_named(from)? {
                pod if pod.proxy == HopKind::Gateway => (None, OUTSIDE, Some(pod.name.as_str())),
                pod => (Some(pod), OUTSIDE, None),
            },
        };
        if client.is_some_and(|client| client.proxy == HopKind::Waypoint) {
            return Err(Error(format!(
                "{from} is a waypoint; name the pod that the request starts from"
            )));
        }
        let namespace = client.map_or("", |client| &client.key.namespace);
        let to = match (entrance, request.via.as_deref()) {
            (Some(_), Some(_)) => {
                return Err(Error(format!(
                    "{from} is a gateway, so the request can come by no other"
                )));
            }
            (Some(gateway), None) | (None, Some(gateway)) => {
                directory.gateway_named(self.session.pipeline, gateway, call.port)?
            }
            (None, None) => directory.resolve(
                &call.host,
                namespace,
                client.is_some_and(|it| self.answers_dns(it)),
            ),
        };
        if client.is_none() && matches!(to, Resolved::Outside) {
            return Err(
                directory.without_gateway(&format!("name the gateway that {} leads to", call.host))
            );
        }
        Ok(Start { client, address, to })
    }

    /// Whether the proxy of `client` answers its DNS queries.
    fn answers_dns(&self, client: &Member) -> bool {
        let id = self.session.proxies.get(&client.key).and_then(|id| id.as_ref().ok());
        let proxy = id.and_then(|id| self.view.get(self.mesh.proxies.all, id));
        client.proxy == HopKind::Ztunnel || proxy.is_some_and(|proxy| proxy.traits.captures_dns)
    }
}
