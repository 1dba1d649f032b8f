//! ExternalName Services, by the host that each leads to in the end.

use mizzen_collections::{Index, Text};

use super::Sources;
use super::twins::Twins;
use crate::services::ServiceKey;
use crate::{Builder, Context, Settings};

#[derive(Clone, Copy)]
pub(super) struct Aliases(Index<Text, Text, Alias>);

#[derive(Clone, Debug, PartialEq)]
struct Alias {
    namespace: Text,
    target: Text,
}

impl Aliases {
    pub(super) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        sources: Sources,
        twins: Twins,
    ) -> Self {
        let domain_suffix = settings.domain_suffix.clone();
        let written = builder.flat_map(
            "aliases",
            sources.objects.everywhere.services,
            Default::default(),
            move |context, key, service| {
                let target = service.spec.alias_target().filter(|_| twins.leads(context, key));
                Vec::from_iter(target.map(|target| {
                    let ServiceKey { namespace, hostname } =
                        ServiceKey::of_kubernetes_service(key, &domain_suffix);
                    (hostname, Alias { namespace, target: target.clone() })
                }))
            },
        );
        let resolved = builder.map("resolved aliases", written, move |context, hostname, alias| {
            let mut passed = vec![hostname];
            let mut target = &alias.target;
            while let Some(next) = context.get(written, target) {
                if passed.contains(&target) {
                    return None;
                }
                passed.push(target);
                target = &next.target;
            }
            Some(Alias { namespace: alias.namespace.clone(), target: target.clone() })
        });
        Self(builder.index("aliases by target", resolved, |_, alias| [alias.target.clone()]))
    }

    /// In order of namespace and host name.
    pub(super) fn of(&self, context: &Context<'_>, target: &Text) -> Box<[ServiceKey]> {
        let key = |(hostname, alias): (&Text, &Alias)| ServiceKey {
            namespace: alias.namespace.clone(),
            hostname: hostname.clone(),
        };
        let mut aliases: Box<[_]> =
            Box::from_iter(context.lookup(self.0, target).into_iter().map(key));
        aliases.sort();
        aliases
    }
}
