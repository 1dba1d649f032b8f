//! The route sets of all routes. The HTTP and gRPC rules for one listener and host make one set.

use std::sync::Arc;

use mizzen_api::{Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Collection, Contest, Index, Shared, Text};

use super::http_rules::precedence;
use super::routes::{Converted, ConvertedRoutes, OfKind};
use crate::routes::{Derived, Draft, HttpRules};
use crate::{Builder, Config, Context};

/// Routes, by the name of each set that they have a part in.
type Members = Index<Text, ObjectKey, Arc<Converted>>;

#[derive(Clone, Copy)]
struct Merger {
    config: Config,
    members: [(Kind, Members); 2],
}

pub(super) fn declare(
    builder: &mut Builder,
    config: Config,
    ConvertedRoutes([http, grpc, tls, tcp]): ConvertedRoutes,
) -> [Collection<ObjectRef, Derived>; 4] {
    let set_names = |_: &ObjectKey, route: &Arc<Converted>| {
        Vec::from_iter(route.http.iter().map(|part| part.rules.source.key.name.clone()))
    };
    let members =
        [http, grpc].map(|it| (it.kind, builder.index("routes by set", it.all, set_names)));
    let merger = Merger { config, members };
    let [of_http, of_grpc] = [http, grpc].map(|OfKind { kind, all, .. }| {
        let names = builder.distinct("merged set names", all, set_names);
        builder.flat_map("merged routes", names, Contest::default(), move |context, name, ()| {
            let is_made_already = kind == Kind::GrpcRoute && context.count(members[0].1, name) > 0;
            Vec::from_iter((!is_made_already).then(|| merger.merge(context, name)).flatten())
        })
    });
    let [of_tls, of_tcp] = [tls, tcp].map(|OfKind { all, .. }| {
        builder
            .flat_map("stream routes", all, Contest::default(), |_, _, route| route.sets.to_vec())
    });
    [of_http, of_grpc, of_tls, of_tcp]
}

impl Merger {
    fn merge(&self, context: &Context<'_>, name: &Text) -> Option<(ObjectRef, Derived)> {
        let mut parts = Vec::new();
        for (kind, index) in self.members {
            for (key, route) in context.lookup(index, name) {
                let own = route.http.iter().filter(|part| part.rules.source.key.name == *name);
                parts.extend(own.map(|part| (key.of_kind(kind), &route.age, part)));
            }
        }
        // istiod compares names with a suffix, so that of two the longer may come first.
        parts.sort_by_cached_key(|(ObjectRef { key, .. }, age, _)| {
            (age.created, key.namespace.clone(), format!("{}~", key.name))
        });
        let (origin, age, first) = parts.first()?;
        let http = if parts.len() == 1 {
            first.rules.clone()
        } else {
            let mut rules = Vec::from_iter(parts.iter().flat_map(|it| &it.2.rules.rules).cloned());
            rules.sort_by_key(precedence);
            let HttpRules { source, dialect, .. } = &*first.rules;
            Shared::new(HttpRules { source: source.clone(), dialect: *dialect, rules })
        };
        let draft = Draft {
            source: http.source.clone(),
            origin: origin.clone(),
            age: age.renamed(name),
            hosts: vec![first.host.clone()],
            gateways: vec![first.binding.clone()],
            export_to: context.one(self.config.default_virtual_service_export_to).clone(),
            http: Vec::new(),
            tls: Vec::new(),
            tcp: Vec::new(),
        };
        Some(draft.finish_with(http))
    }
}
