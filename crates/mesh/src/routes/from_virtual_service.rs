//! A VirtualService as a route set: short names spelled out, delegates merged, exports settled.

use std::sync::Arc;

use mizzen_api::networking::{Delegate, VirtualServiceSpec};
use mizzen_api::{Age, Diagnostic, Kind, ObjectKey, ObjectRef, host};
use mizzen_collections::{Collection, Contest, Shared, Text, text};

use super::vetting::{Placed, vet};
use super::{Derived, Dialect, Draft, HttpRules, MESH_GATEWAY, delegation};
use crate::{Builder, ByObject, Config, Context, Objects, Settings};

/// A spec whose names are in full and whose `export_to` holds neither a default nor `.`.
#[derive(Debug, PartialEq)]
struct Resolved {
    key: ObjectKey,
    age: Age,
    spec: VirtualServiceSpec,
}

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    config: Config,
) -> Collection<ObjectRef, Derived> {
    let domain_suffix = settings.domain_suffix.clone();
    let resolved = builder.map(
        "resolved virtual services",
        objects.virtual_services,
        move |context, key, object| {
            let mut spec = object.spec.clone();
            if spec.export_to.is_empty() {
                spec.export_to = context.one(config.default_virtual_service_export_to).clone();
            }
            spell_out(&mut spec, &key.namespace, &domain_suffix);
            Some(Arc::new(Resolved { key: key.clone(), age: object.metadata.age(), spec }))
        },
    );
    builder.flat_map(
        "virtual service routes",
        resolved,
        Contest::default(),
        move |context, key, root| {
            let Resolved { age, spec, .. } = &**root;
            if spec.hosts.is_empty() {
                return Vec::new();
            }
            let source = key.of_kind(Kind::VirtualService);
            let merged = with_delegates(context, resolved, root);
            let draft = Draft {
                source: source.clone(),
                origin: source.clone(),
                age: age.clone(),
                hosts: spec.hosts.clone(),
                gateways: match spec.gateways.is_empty() {
                    true => vec![MESH_GATEWAY.into()],
                    false => spec.gateways.clone(),
                },
                export_to: spec.export_to.clone(),
                // A rule that is left out still brings its destinations into scope, as in istiod.
                http: merged.iter().map(|placed| placed.rule.clone()).collect(),
                tls: spec.tls.clone(),
                tcp: spec.tcp.clone(),
            };
            let rules = merged.into_iter().filter_map(|placed| vet(context, key, placed)).collect();
            let http = HttpRules { source, dialect: Dialect::Istio, rules };
            vec![draft.finish_with(Shared::new(http))]
        },
    )
}

fn exports_to(spec: &VirtualServiceSpec, namespace: &str) -> bool {
    spec.export_to.iter().any(|export| export == namespace)
}

fn spell_out(spec: &mut VirtualServiceSpec, namespace: &Text, domain_suffix: &Text) {
    let spell_out_gateway = |name: &mut Text| {
        if *name != MESH_GATEWAY {
            *name = gateway_name(name, namespace);
        }
    };
    let mut hosts = Vec::from_iter(&mut spec.hosts);
    let mut gateways = Vec::from_iter(&mut spec.gateways);
    for rule in &mut spec.http {
        rule.edit_matches(|matches| {
            matches.iter_mut().flat_map(|it| &mut it.gateways).for_each(spell_out_gateway);
        });
        let routed = rule.route.iter_mut().map(|route| &mut route.destination);
        let mirrored = rule.mirrors.iter_mut().flat_map(|mirror| &mut mirror.destination);
        let destinations = routed.chain(mirrored).chain(&mut rule.mirror);
        hosts.extend(destinations.map(|destination| &mut destination.host));
    }
    for rule in spec.tls.iter_mut().chain(&mut spec.tcp) {
        gateways.extend(rule.matches.iter_mut().flat_map(|condition| &mut condition.gateways));
        hosts.extend(rule.route.iter_mut().map(|route| &mut route.destination.host));
    }
    for name in hosts {
        *name = host::qualify(name, namespace, domain_suffix);
    }
    gateways.into_iter().for_each(spell_out_gateway);
    for export in spec.export_to.iter_mut().filter(|export| **export == ".") {
        *export = namespace.clone();
    }
}

/// `namespace/name`, from that, from a bare name, or from the older `name.namespace.svc...`.
pub fn gateway_name(written: &Text, own_namespace: &Text) -> Text {
    match written.split_once('/') {
        Some((".", name)) => text!("{own_namespace}/{name}"),
        Some(_) => written.clone(),
        None => {
            let mut labels = written.split('.');
            let name = labels.next().unwrap_or_default();
            text!("{}/{name}", labels.next().unwrap_or(own_namespace))
        }
    }
}

fn with_delegates<'a>(
    context: &Context<'a>,
    resolved: ByObject<Resolved>,
    root: &'a Resolved,
) -> Vec<Placed<'a>> {
    let key = &root.key;
    let mut merged = Vec::with_capacity(root.spec.http.len());
    for (position, rule) in root.spec.http.iter().enumerate() {
        let Some(Delegate { name, namespace }) = rule.delegate.as_deref() else {
            merged.push(Placed { rule: rule.clone(), object: key, position });
            continue;
        };
        let namespace = if namespace.is_empty() { &key.namespace } else { namespace };
        let object = ObjectKey { namespace: namespace.clone(), ..key.sibling(name) };
        let report = |problem: &str| {
            context.report(Diagnostic::warning(
                key.of_kind(Kind::VirtualService),
                format!("spec.http[{position}].delegate"),
                format!("{object} {problem}"),
            ));
        };
        match context.get(resolved, &object).map(|delegate| (&delegate.key, &delegate.spec)) {
            None => report("does not exist"),
            Some((_, spec)) if !spec.hosts.is_empty() => report("has hosts, so it is no delegate"),
            Some((_, spec)) if !exports_to(spec, "*") && !exports_to(spec, &key.namespace) => {
                report("is not exported to this namespace");
            }
            Some((object, spec)) => {
                for (position, inner) in spec.http.iter().enumerate() {
                    match delegation::nest(rule, inner) {
                        Some(rule) => merged.push(Placed { rule, object, position }),
                        None => report(&format!(
                            "matches more in http[{position}] than it is given, so that rule is left out"
                        )),
                    }
                }
            }
        }
    }
    merged
}
