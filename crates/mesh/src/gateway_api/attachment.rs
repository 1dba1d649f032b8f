//! Which listeners and services a route attaches to, and for which hosts.

use foldhash::HashSet;
use mizzen_api::gateway::{FromNamespaces, ParentRef};
use mizzen_api::names::label;
use mizzen_api::{Kind, ObjectRef, host};
use mizzen_collections::{Labels, Text};

use super::listeners::Section;
use super::routes::Subject;
use super::verdicts::Fault;
use crate::routes::MESH_GATEWAY;

/// A parent that is this control plane's to answer for.
pub(super) struct Parent<'a> {
    pub(super) reference: &'a ParentRef,
    pub(super) position: usize,
    /// Whether it is a service, whose clients get the route.
    pub(super) is_mesh: bool,
    pub(super) outcome: Result<Vec<Attachment>, Fault>,
    /// Why clients without sidecars would not get the route.
    pub(super) waypoint_remark: Option<&'static str>,
}

pub(super) struct Attachment {
    /// That of a listener, or the name for all sidecars and waypoints.
    pub(super) binding: Text,
    /// The listener's.
    pub(super) hostname: Text,
    pub(super) hosts: Vec<Text>,
    /// The one port of a service that the route is for.
    pub(super) port: Option<u16>,
}

/// The nearer a listener comes to taking a route, the lower, and the more it is worth telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Miss {
    Namespace,
    Kind,
    Hostname,
    Section,
}

impl<'a> Subject<'a, '_> {
    pub(super) fn parents(&self) -> Vec<Parent<'a>> {
        let references = self.spec.parent_refs.iter().enumerate();
        let parents = references.filter_map(|(position, reference)| {
            let object = reference.object(&self.object.key)?;
            let (is_mesh, (outcome, waypoint_remark)) = match object.kind {
                Kind::Service | Kind::ServiceEntry => (true, self.at_service(&object, reference)),
                _ => {
                    let sections = self.context.get(self.listeners.sections, &object)?;
                    (false, (self.at_listeners(&object, reference, sections)?, None))
                }
            };
            Some(Parent { reference, position, is_mesh, outcome, waypoint_remark })
        });
        parents.collect()
    }

    fn at_service(
        &self,
        parent: &ObjectRef,
        reference: &ParentRef,
    ) -> (Result<Vec<Attachment>, Fault>, Option<&'static str>) {
        let (context, objects) = (self.context, self.converter.sources.objects);
        let found = match parent.kind {
            Kind::Service => (context.get(objects.services, &parent.key))
                .map(|it| (&it.metadata, vec![self.converter.service_host(&parent.key)])),
            _ => (context.get(objects.service_entries, &parent.key))
                .map(|it| (&it.metadata, it.spec.hosts.clone())),
        };
        let Some((metadata, hosts)) = found else {
            let fault = Fault::new("NoMatchingParent", format!("{parent} does not exist"));
            return (Err(fault), Some("the parent does not exist"));
        };
        let names_one = |labels: &Labels| {
            let name = labels.get(label::USE_WAYPOINT);
            name.is_some_and(|name| !name.is_empty() && !name.eq_ignore_ascii_case("none"))
        };
        let lacks_waypoint = self.converter.is_ambient
            && !names_one(&metadata.labels)
            && (context.get(objects.namespaces, &parent.key.namespace_key()))
                .is_some_and(|namespace| !names_one(&namespace.metadata.labels));
        let remark = "the parent has no waypoint, so only clients with sidecars follow the route";
        let (binding, hostname) = (MESH_GATEWAY.into(), Text::default());
        let attachment = Attachment { binding, hostname, hosts, port: reference.port };
        (Ok(vec![attachment]), lacks_waypoint.then_some(remark))
    }

    /// Absent if there are no listeners.
    fn at_listeners(
        &self,
        parent: &ObjectRef,
        reference: &ParentRef,
        sections: &[Section],
    ) -> Option<Result<Vec<Attachment>, Fault>> {
        let misses = Vec::from_iter(sections.iter().map(|it| self.miss(parent, reference, it)));
        let (reason, problem) = match misses.iter().min()? {
            None => {
                let taking = sections.iter().zip(&misses).filter(|(_, miss)| miss.is_none());
                return Some(Ok(taking.map(|(it, _)| self.attachment(it, sections)).collect()));
            }
            Some(Miss::Namespace) => ("NotAllowedByListeners", "admits routes of this namespace"),
            Some(Miss::Kind) => ("NotAllowedByListeners", "admits routes of this kind"),
            Some(Miss::Hostname) => ("NoMatchingListenerHostname", "has a matching hostname"),
            Some(Miss::Section) => ("NoMatchingParent", "has that name and port"),
        };
        Some(Err(Fault::new(reason, format!("no listener of {parent} that it names {problem}"))))
    }

    fn miss(&self, parent: &ObjectRef, reference: &ParentRef, section: &Section) -> Option<Miss> {
        let is_named = (reference.section_name.is_empty()
            || reference.section_name == section.name)
            && reference.port.is_none_or(|port| port == section.port);
        let shares_host = section.hostname.is_empty()
            || self.hostnames().iter().any(|own| host::overlaps(own, &section.hostname));
        if !is_named {
            Some(Miss::Section)
        } else if !shares_host {
            Some(Miss::Hostname)
        } else if !self.is_admitted(parent, section) {
            Some(Miss::Namespace)
        } else {
            (!section.kinds.contains(&self.object.kind)).then_some(Miss::Kind)
        }
    }

    fn is_admitted(&self, parent: &ObjectRef, section: &Section) -> bool {
        let own = &self.object.key;
        match section.namespaces.from {
            FromNamespaces::All => true,
            FromNamespaces::Same => own.namespace == parent.key.namespace,
            FromNamespaces::Selector => {
                let namespaces = self.converter.sources.objects.namespaces;
                let namespace = self.context.get(namespaces, &own.namespace_key());
                (section.namespaces.selector.as_ref().zip(namespace))
                    .is_some_and(|(selector, it)| selector.0.matches(&it.metadata.labels))
            }
        }
    }

    fn attachment(&self, section: &Section, siblings: &[Section]) -> Attachment {
        let mut hosts = self.hostnames();
        match self.object.kind {
            Kind::HttpRoute | Kind::GrpcRoute => hosts.retain(|it| section.keeps(it, siblings)),
            Kind::TlsRoute => hosts = narrowed(&hosts, &section.hostname),
            _ => {}
        }
        let (binding, hostname) = (section.binding.clone(), section.hostname.clone());
        Attachment { binding, hostname, hosts, port: None }
    }

    /// At least one.
    pub(super) fn hostnames(&self) -> Vec<Text> {
        match &self.spec.hostnames[..] {
            written if written.is_empty() || self.object.kind == Kind::TcpRoute => vec!["*".into()],
            written => written.to_vec(),
        }
    }
}

impl Section {
    /// Whether a route's host stays with this listener. One that a more specific listener on the
    /// port would take belongs to that one alone.
    fn keeps(&self, host: &str, siblings: &[Section]) -> bool {
        let own = &self.hostname;
        let is_nearer = |other: &Section| {
            (other.port, &other.protocol) == (self.port, &self.protocol)
                && other.hostname != *own
                && other.hostname.len() >= own.len()
                && host::is_within(host, &other.hostname)
        };
        match own.as_str() {
            "" => !siblings.iter().any(is_nearer),
            _ if host::is_wildcard(own) => {
                host::overlaps(host, own) && !siblings.iter().any(is_nearer)
            }
            _ => true,
        }
    }
}

/// The part of `hosts` that lies within a listener's hostname, which may be empty for any.
pub(super) fn narrowed(hosts: &[Text], hostname: &Text) -> Vec<Text> {
    if hostname.is_empty() {
        return hosts.to_vec();
    }
    let (mut common, mut seen) = (Vec::new(), HashSet::default());
    for host in hosts.iter().filter(|host| host::overlaps(host, hostname)) {
        let narrower = if host::is_within(host, hostname) { host } else { hostname };
        if seen.insert(narrower) {
            common.push(narrower.clone());
        }
    }
    common
}
