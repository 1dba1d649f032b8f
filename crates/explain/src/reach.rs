//! Which workloads may reach which services.
//!
//! A walk from one workload to one port notes all that the proxies asked about the client. Its
//! result then holds for every workload that has the same outbound config and gives the same answers.

mod parties;

use std::collections::BTreeMap;
use std::time::Instant;

use foldhash::HashMap;
use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;
use serde::Serialize;

pub use self::parties::parties;
use crate::condition::Question;
use crate::directory::{Member, OUTSIDE};
use crate::envoy::Envoy;
use crate::flow::Flow;
use crate::message::Message;
use crate::session::{MOST_PROXIES, Session};
use crate::walk::Walk;
use crate::{Cause, HopKind, Request, Verdict};

/// By default, the whole mesh.
#[derive(Clone, Debug, Default)]
pub struct Focus {
    pub from_namespace: Option<String>,
    pub to_namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Reach {
    /// In order of namespace and name.
    pub sources: Vec<Source>,
    /// Each is some positions in `sources`, in order.
    pub groups: Vec<Vec<u32>>,
    /// In order of namespace, host and port.
    pub services: Vec<ServiceReach>,
}

/// A workload that is neither a gateway nor a waypoint.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Source {
    pub namespace: String,
    pub name: String,
    /// The one that stands for all its pods.
    pub pod: String,
    pub proxy: HopKind,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ServiceReach {
    pub namespace: String,
    pub name: String,
    pub host: String,
    pub port: u16,
    pub url: String,
    /// Every source is in the group of exactly one.
    pub access: Vec<Access>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Access {
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    /// A position in [`Reach::groups`].
    pub group: u32,
}

type Outcome = (Verdict, Option<Cause>);

impl Reach {
    /// One for each source.
    pub fn verdicts(&self, service: &ServiceReach) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::Unknown; self.sources.len()];
        for access in &service.access {
            for &source in &self.groups[access.group as usize] {
                verdicts[source as usize] = access.verdict;
            }
        }
        verdicts
    }
}

/// It connects proxies to `pipeline` for as long as it runs, so that must not be a server's.
pub fn reach(pipeline: &mut Pipeline, settings: &Settings, focus: &Focus) -> Reach {
    let (sources, services) = parties(pipeline, settings, focus);
    survey_all(Session::new(pipeline, settings, usize::MAX), sources, services)
}

/// The same for some of what [`parties`] gave, in the order given. A source whose pod has gone is
/// left out, and what would take over 1,000 proxies to find out, or last beyond `deadline`, is unknown.
pub fn reach_among(
    pipeline: &mut Pipeline,
    settings: &Settings,
    sources: Vec<Source>,
    services: Vec<ServiceReach>,
    deadline: Instant,
) -> Reach {
    let mut session = Session::new(pipeline, settings, MOST_PROXIES);
    session.deadline = Some(deadline);
    survey_all(session, sources, services)
}

fn survey_all(
    mut session: Session<'_>,
    mut sources: Vec<Source>,
    services: Vec<ServiceReach>,
) -> Reach {
    let (pods, mut positions) = (&session.directory.pods, Vec::new());
    sources.retain(|source| {
        let wanted = (source.namespace.as_str(), source.pod.as_str());
        let found = pods
            .binary_search_by(|it| (it.key.namespace.as_str(), it.key.name.as_str()).cmp(&wanted));
        found.inspect(|&position| positions.push(position)).is_ok()
    });
    let mut reach = Reach { sources, services, groups: Vec::new() };
    let classes = session.settle(|session| classes(session, &positions));
    let mut outcomes = vec![None; reach.services.len()];
    session.settle(|session| {
        let clients = Vec::from_iter(positions.iter().map(|&it| &session.directory.pods[it]));
        for (service, outcome) in
            reach.services.iter().zip(&mut outcomes).filter(|(_, it)| it.is_none())
        {
            *outcome = survey(session, service, &clients, &classes);
        }
    });
    let mut known = HashMap::default();
    for (service, outcomes) in reach.services.iter_mut().zip(outcomes) {
        for ((verdict, cause), mut members) in outcomes.unwrap_or_default() {
            members.sort_unstable();
            let group = *known.entry(members).or_insert_with_key(|members: &Vec<u32>| {
                reach.groups.push(members.clone());
                reach.groups.len() as u32 - 1
            });
            service.access.push(Access { verdict, cause, group });
        }
    }
    reach
}

/// The sources, in groups whose own proxies treat a request alike.
fn classes(session: &Session<'_>, positions: &[usize]) -> Vec<Vec<u32>> {
    let walk = Walk::new(session);
    let mut classes = BTreeMap::<_, Vec<u32>>::new();
    for (source, &position) in (0..).zip(positions) {
        let member = &session.directory.pods[position];
        let envoy = member.has_envoy().then(|| Envoy::of(&walk, member, false).ok()).flatten();
        let annotations = member.pod.metadata.annotations.pairs().iter();
        let captures = annotations.filter(|(key, _)| {
            key.starts_with("traffic.sidecar.") || key.ends_with("/interceptionMode")
        });
        let kind = (member.proxy, member.is_proxyless_grpc, walk.answers_dns(member));
        let key = (
            kind,
            envoy.map(|it| it.fingerprint()),
            Vec::from_iter(captures),
            member.address_for(OUTSIDE).is_ipv4(),
        );
        classes.entry(key).or_default().push(source);
    }
    classes.into_values().collect()
}

/// Absent if it met a proxy that is not connected yet.
fn survey(
    session: &Session<'_>,
    service: &ServiceReach,
    clients: &[&Member],
    classes: &[Vec<u32>],
) -> Option<BTreeMap<Outcome, Vec<u32>>> {
    let mut outcomes = BTreeMap::<_, Vec<u32>>::new();
    let Ok(mut call) = Request { url: service.url.clone(), ..Request::default() }.call() else {
        return Some([((Verdict::Unknown, None), classes.concat())].into());
    };
    call.message = call.message.map(|message| Message::to(&message.authority));
    for class in classes {
        let mut left = class.clone();
        while let Some(&first) = left.first() {
            let (walk, client) = (Walk::new(session), clients[first as usize]);
            let namespace = &client.key.namespace;
            let to =
                walk.directory.resolve_in_cluster(&call.host, namespace).unwrap_or_else(|_| {
                    // Several namespaces may have a ServiceEntry for one host.
                    walk.asked.borrow_mut().push(Question::Namespace);
                    walk.directory.resolve(&call.host, namespace, walk.answers_dns(client))
                });
            walk.branch(&Flow::new(&call, OUTSIDE, false), 1.0, |flow| {
                walk.dial(Some(client), &to, flow)
            });
            if walk.is_cut_short.get() {
                return None;
            }
            let (asked, paths) = (walk.asked.take(), walk.paths.take());
            // What is denied on some ways, and fails on the rest, never arrives.
            let is_denied = paths.iter().any(|path| path.verdict == Verdict::Deny);
            let counted = paths.iter().filter(|it| !is_denied || it.verdict != Verdict::Fail);
            let verdict = Verdict::of_all(counted.map(|path| path.verdict));
            let cause =
                paths.into_iter().filter(|it| it.verdict != Verdict::Allow).find_map(|it| it.cause);
            let is_alike = |other: &mut u32| {
                *other == first
                    || asked.iter().all(|it| it.is_answered_alike(client, clients[*other as usize]))
            };
            outcomes.entry((verdict, cause)).or_default().extend(left.extract_if(.., is_alike));
        }
    }
    Some(outcomes)
}

impl Question {
    fn is_answered_alike(&self, one: &Member, other: &Member) -> bool {
        let both = [one, other];
        let [one, other] = match self {
            Self::Identity(part, pattern) => {
                both.map(|it| pattern.matches(part.of(Some(&it.identity)).unwrap_or_default()))
            }
            Self::Address(range) => {
                both.map(|it| Some(it.pod.addresses.iter().any(|own| range.contains(own))))
            }
            Self::Namespace => return one.key.namespace == other.key.namespace,
            Self::Place => return one.pod.node == other.pod.node,
        };
        one == other
    }
}
