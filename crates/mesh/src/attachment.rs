//! Which proxies a policy is for: those that its selector picks, or those behind what it targets.

use mizzen_api::names::label;
use mizzen_api::security::{PolicySelector, TargetRef};
use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::{Collection, Index, Labels, SelectorIndex, Singleton, Text, Value};

use crate::proxies::Proxy;
use crate::registry::Service;
use crate::{Builder, Config, Context, Settings};

const GATEWAY_API: &str = "gateway.networking.k8s.io";
const WAYPOINT_CLASS: &str = "istio-waypoint";

/// A proxy as policies tell it from others.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub namespace: &'a Text,
    pub labels: &'a Labels,
    pub is_waypoint: bool,
    /// The one whose traffic a waypoint is handling.
    pub service: Option<&'a Service>,
}

impl<'a> Subject<'a> {
    pub fn workload(namespace: &'a Text, labels: &'a Labels) -> Self {
        Self { namespace, labels, is_waypoint: false, service: None }
    }

    /// `service` is given only for a waypoint.
    pub fn of(proxy: &'a Proxy, service: Option<&'a Service>) -> Self {
        let is_waypoint = proxy.traits.is_waypoint();
        Self { namespace: &proxy.namespace, labels: &proxy.labels, is_waypoint, service }
    }
}

/// Something that a policy can target, in its own namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Anchor {
    Gateway(Text),
    /// A Service or a ServiceEntry.
    Service(Kind, Text),
    WaypointClass,
    /// Whatever a policy that cannot be read may have been meant for.
    Unknown,
}

impl Anchor {
    fn of(policy: &ObjectKey, target: &TargetRef) -> Option<Self> {
        let name = target.name.clone();
        let is_local = target.namespace.is_empty() || target.namespace == policy.namespace;
        match (target.group.as_str(), target.kind.as_str()) {
            _ if policy.namespace.is_empty() => Some(Self::Unknown),
            ("" | "core", "Service") => Some(Self::Service(Kind::Service, name)),
            ("networking.istio.io", "ServiceEntry") => {
                Some(Self::Service(Kind::ServiceEntry, name))
            }
            (GATEWAY_API, "GatewayClass") if name == WAYPOINT_CLASS => Some(Self::WaypointClass),
            (GATEWAY_API, "Gateway") if is_local => Some(Self::Gateway(name)),
            _ => None,
        }
    }
}

/// What a policy says of the proxies that it is for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Attachment {
    /// Absent if it has targets.
    selector: Option<Labels>,
    anchors: Vec<Anchor>,
}

impl Attachment {
    /// `is_stand_in` is whether these are only the readable parts of the policy.
    pub(crate) fn new(
        key: &ObjectKey,
        selector: &Option<PolicySelector>,
        targets: &[TargetRef],
        is_stand_in: bool,
    ) -> Self {
        let labels = PolicySelector::effective(key, selector);
        let names_nothing = labels.is_none() && targets.is_empty();
        let has_stray = targets.iter().any(|target| Anchor::of(key, target).is_none());
        let is_lost = is_stand_in && (names_nothing || has_stray);
        let named = targets.iter().filter_map(|target| Anchor::of(key, target));
        let mut anchors = Vec::from_iter(named.chain(is_lost.then_some(Anchor::Unknown)));
        anchors.sort();
        anchors.dedup();
        Self { selector: targets.is_empty().then(|| labels.cloned().unwrap_or_default()), anchors }
    }
}

/// The policies of one kind, each with what it comes to.
pub(crate) struct Attached<T> {
    by_selector: SelectorIndex<Text, ObjectKey, (Attachment, T)>,
    by_anchor: Index<(Text, Anchor), ObjectKey, (Attachment, T)>,
    root_namespace: Singleton<Text>,
    selects_gateways: bool,
}

impl<T> Clone for Attached<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Attached<T> {}

impl<T> Attached<T>
where
    (Attachment, T): Value,
{
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        config: Config,
        names: [&'static str; 2],
        policies: Collection<ObjectKey, (Attachment, T)>,
    ) -> Self {
        Self {
            by_selector: builder.selector_index(names[0], policies, |key, (attachment, _)| {
                Some((key.namespace.clone(), attachment.selector.clone()?.into()))
            }),
            by_anchor: builder.index(names[1], policies, |key, (attachment, _)| {
                let anchors = attachment.anchors.iter();
                Vec::from_iter(anchors.map(|anchor| (key.namespace.clone(), anchor.clone())))
            }),
            root_namespace: config.root_namespace,
            selects_gateways: settings.selectors_pick_gateways,
        }
    }

    /// Those of the namespace `scope` that are for `subject`, in order of name.
    pub(crate) fn to<'a>(
        &self,
        context: &Context<'a>,
        subject: Subject<'_>,
        scope: &Text,
    ) -> Vec<&'a T> {
        let gateway = subject.labels.get(label::GATEWAY_NAME);
        let mut found = Vec::new();
        if gateway.is_none() || (self.selects_gateways && !subject.is_waypoint) {
            found = context.selecting(self.by_selector, scope, subject.labels);
        }
        if gateway.is_some() || subject.is_waypoint {
            let service = subject.service.filter(|service| service.namespace == *scope);
            let is_root = || scope == context.one(self.root_namespace);
            let anchors = [
                gateway.filter(|_| scope == subject.namespace).cloned().map(Anchor::Gateway),
                service.map(|it| Anchor::Service(it.origin.kind, it.origin.key.name.clone())),
                (subject.is_waypoint && is_root()).then_some(Anchor::WaypointClass),
                Some(Anchor::Unknown),
            ];
            for anchor in anchors.into_iter().flatten() {
                found.extend(context.lookup(self.by_anchor, &(scope.clone(), anchor)));
            }
            found.sort_by_key(|&(key, _)| key);
            found.dedup_by_key(|&mut (key, _)| key);
        }
        found.into_iter().map(|(_, (_, policy))| policy).collect()
    }
}
