//! Which EnvoyFilters apply to a proxy, and in what order.

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_api::networking::envoy_filter::EnvoyFilter;
use mizzen_api::security::PolicySelector;
use mizzen_collections::{Singleton, Text};

use crate::attachment::{Attached, Attachment, Subject};
use crate::proxies::Proxy;
use crate::{Builder, Config, Context, Objects, Settings};

#[derive(Clone, Copy)]
pub struct EnvoyFilters {
    /// Where there are none, a proxy remembers reading only this.
    exist: Singleton<bool>,
    root_namespace: Singleton<Text>,
    attached: Attached<(ObjectKey, Arc<EnvoyFilter>)>,
}

impl EnvoyFilters {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        objects: Objects,
        config: Config,
    ) -> Self {
        let all = builder.map("attached EnvoyFilters", objects.envoy_filters, |_, key, object| {
            let selector = object.spec.workload_selector.as_ref();
            let selector = selector.map(|it| PolicySelector { match_labels: it.labels.clone() });
            let attachment = Attachment::new(key, &selector, &object.spec.target_refs, false);
            Some((attachment, (key.clone(), object.clone())))
        });
        let exist =
            builder.singleton("EnvoyFilters exist", move |context| !context.all(all).is_empty());
        let names = ["EnvoyFilters by selector", "EnvoyFilters by target"];
        let attached = Attached::declare(builder, settings, config, names, all);
        Self { exist, root_namespace: config.root_namespace, attached }
    }

    /// By priority. Among equals the root namespace's come first, and then the oldest.
    pub fn of<'a>(
        &self,
        context: &Context<'a>,
        proxy: &Proxy,
    ) -> Vec<&'a (ObjectKey, Arc<EnvoyFilter>)> {
        if !context.one(self.exist) {
            return Vec::new();
        }
        let root = context.one(self.root_namespace);
        let scopes = [root].into_iter().chain(Some(&proxy.namespace).filter(|own| *own != root));
        let subject = Subject::of(proxy, None);
        let mut found =
            Vec::from_iter(scopes.flat_map(|scope| self.attached.to(context, subject, scope)));
        found.sort_by_cached_key(|(key, object)| {
            let name = format!("{}.{}", key.name, key.namespace);
            (object.spec.priority, key.namespace != *root, object.metadata.age().created, name)
        });
        found
    }

    /// The services that a proxy's patches say they call, each a host or `namespace/host`.
    pub fn services_for(&self, context: &Context<'_>, proxy: &Proxy) -> BTreeSet<Text> {
        self.of(context, proxy).iter().flat_map(|(_, it)| it.referenced_services()).collect()
    }
}
