//! Mesh config, one setting at a time, so that an edit to one reruns only what reads that one.

use mizzen_api::ObjectKey;
use mizzen_api::mesh_config::MeshConfig;
use mizzen_collections::{Collection, Singleton, Text};

use crate::{Builder, Context, Inputs, Settings};

#[derive(Clone, Copy)]
pub struct Config {
    /// For readers outside the graph. A transform that read this would rerun on any edit.
    pub whole: Singleton<MeshConfig>,
    pub root_namespace: Singleton<Text>,
    pub trust_domain: Singleton<Text>,
    discovers_everything: Singleton<bool>,
    selected_namespaces: Collection<ObjectKey, ()>,
}

impl Config {
    pub(crate) fn declare(builder: &mut Builder, settings: &Settings, inputs: Inputs) -> Self {
        let key = settings.installation.mesh_config_key();
        let whole = builder.singleton("mesh config", move |context| {
            context
                .get(inputs.mesh_configs.collection(), &key)
                .map_or_else(MeshConfig::default, |map| map.mesh.clone())
        });
        let selectors = builder.singleton("discovery selectors", move |context| {
            context.one(whole).discovery_selectors.clone()
        });
        Self {
            whole,
            root_namespace: builder.singleton("root namespace", move |context| {
                context.one(whole).root_namespace.clone()
            }),
            trust_domain: builder
                .singleton("trust domain", move |context| context.one(whole).trust_domain.clone()),
            discovers_everything: builder.singleton("discovers everything", move |context| {
                context.one(selectors).is_empty()
            }),
            selected_namespaces: builder.map(
                "selected namespaces",
                inputs.namespaces.collection(),
                move |context, _, namespace| {
                    context
                        .one(selectors)
                        .iter()
                        .any(|selector| selector.0.matches(&namespace.metadata.labels))
                        .then_some(())
                },
            ),
        }
    }

    /// Whether policy in `namespace` applies to the whole mesh. That of a policy is empty when it
    /// could not be read.
    pub fn is_root(&self, context: &Context<'_>, namespace: &Text) -> bool {
        namespace.is_empty() || namespace == context.one(self.root_namespace)
    }

    pub(crate) fn discovers(
        &self,
        context: &Context<'_>,
        object: &ObjectKey,
        namespace: &Text,
    ) -> bool {
        namespace.is_empty()
            || *context.one(self.discovers_everything)
            || context.get(self.selected_namespaces, &object.cluster_wide(namespace)).is_some()
    }
}
