//! The graph's inputs, one for each kind, and the part of them that is in the mesh.

use std::net::IpAddr;
use std::sync::Arc;

use mizzen_api::gateway::Gateway;
use mizzen_api::kubernetes::{EndpointSlice, Namespace, Node, Pod, Service};
use mizzen_api::mesh_config::MeshConfigMap;
use mizzen_api::networking::WorkloadEntry;
use mizzen_api::security::{FetchedKeys, KeySource};
use mizzen_api::status::StoredStatus;
use mizzen_api::{
    Diagnostic, Kind, Object, ObjectKey, ObjectRef, Record, Subject, Update, for_each_kind,
};
use mizzen_collections::{Collection, Input, Shared, Text, Transaction, Value};

use crate::{Builder, ByObject, Config};

/// The discovered objects of every cluster, of the kinds that remote clusters give.
#[derive(Clone, Copy)]
pub struct Everywhere {
    /// By ID.
    pub remote_clusters: Collection<Text, ()>,
    pub namespaces: ByObject<Namespace>,
    pub nodes: ByObject<Node>,
    pub pods: ByObject<Pod>,
    pub services: ByObject<Service>,
    pub endpoint_slices: ByObject<EndpointSlice>,
    pub workload_entries: ByObject<WorkloadEntry>,
    pub gateways: ByObject<Gateway>,
}

macro_rules! declare_inputs {
    ($($variant:ident, $input:ident, $type:ty, $info:tt;)*) => {
        /// Everything that the sources hold, of every cluster. Only mesh config is kept apart.
        #[derive(Clone, Copy)]
        pub struct Inputs {
            $(pub $input: Input<ObjectKey, Arc<$type>>,)*
            pub remote_clusters: Input<Text, ()>,
            /// By cluster.
            pub remote_mesh_configs: Input<Text, Arc<MeshConfigMap>>,
            pub fetched_keys: Input<KeySource, FetchedKeys>,
            pub resolved_hosts: Input<Text, Vec<IpAddr>>,
            pub(crate) statuses: Input<ObjectRef, Shared<StoredStatus>>,
            /// What the sources found wrong, so that it stands beside what transforms find.
            pub faults: Input<Subject, Vec<Diagnostic>>,
        }

        /// The objects in namespaces that the discovery selectors admit.
        ///
        /// They are the local cluster's, so nothing remote gets a status or becomes config. But pods,
        /// slices, nodes and Secrets, of which there are many and none is written, are every cluster's.
        #[derive(Clone, Copy)]
        pub struct Objects {
            $(pub $input: ByObject<$type>,)*
            pub everywhere: Everywhere,
        }

        impl Objects {
            /// Always empty.
            pub(crate) fn none(builder: &mut Builder) -> Self {
                $(let $input = builder.input("nothing").collection();)*
                Self::of(builder.input("nothing").collection(), $($input),*)
            }

            #[allow(clippy::too_many_arguments, reason = "there is one for each kind")]
            fn of(remote_clusters: Collection<Text, ()>, $($input: ByObject<$type>),*) -> Self {
                struct ByKind { $($input: ByObject<$type>,)* }
                let all = ByKind { $($input,)* };
                let ByKind { namespaces, nodes, pods, services, endpoint_slices, workload_entries, gateways, .. } = all;
                let everywhere = Everywhere { remote_clusters, namespaces, nodes, pods, services, endpoint_slices, workload_entries, gateways };
                Self { $($input: all.$input,)* everywhere }
            }
        }

        impl Inputs {
            pub(crate) fn declare(builder: &mut Builder) -> Self {
                let inputs = Self {
                    $($input: builder.input(Kind::$variant.info().name),)*
                    remote_clusters: builder.input("remote clusters"),
                    remote_mesh_configs: builder.input("remote mesh configs"),
                    fetched_keys: builder.input("fetched keys"),
                    resolved_hosts: builder.input("resolved hosts"),
                    statuses: builder.input("stored statuses"),
                    faults: builder.input("source faults"),
                };
                builder.map("reported faults", inputs.faults.collection(), |context, _, diagnostics| {
                    diagnostics.iter().for_each(|diagnostic| context.report(diagnostic.clone()));
                    None::<()>
                });
                inputs
            }

            /// In every cluster.
            fn in_selected_namespaces(self, builder: &mut Builder, config: Config) -> Objects {
                Objects::of(
                    self.remote_clusters.collection(),
                    $(builder.map(concat!("discovered ", stringify!($input)), self.$input.collection(), move |context, key, object| {
                        let namespace = if Kind::$variant == Kind::Namespace { &key.name } else { &key.namespace };
                        config.discovers(context, key, namespace).then(|| Arc::clone(object))
                    }),)*
                )
            }

            fn set(&self, transaction: &mut Transaction<'_>, kind: Kind, key: &ObjectKey, object: Option<Object>) {
                match (kind, object) {
                    $((_, Some(Object::$variant(object))) => transaction.set(self.$input, key, Some(object)),)*
                    $((Kind::$variant, None) => transaction.remove(self.$input, key),)*
                }
            }

            fn clear(&self, transaction: &mut Transaction<'_>, kind: Kind, in_scope: impl Fn(&ObjectKey) -> bool) {
                match kind {
                    $(Kind::$variant => transaction.replace(self.$input, in_scope, []),)*
                }
            }
        }
    };
}

for_each_kind!(declare_inputs);

impl Objects {
    /// The same, with every cluster's objects wherever a remote cluster gives the kind.
    pub fn across_clusters(self) -> Self {
        let Everywhere { namespaces, services, workload_entries, gateways, .. } = self.everywhere;
        Self { namespaces, services, workload_entries, gateways, ..self }
    }
}

impl Inputs {
    pub(crate) fn discovered(self, builder: &mut Builder, config: Config, local: &Text) -> Objects {
        let all = self.in_selected_namespaces(builder, config);
        Objects {
            namespaces: of_cluster(builder, "local namespaces", all.namespaces, local),
            services: of_cluster(builder, "local services", all.services, local),
            workload_entries: of_cluster(builder, "local entries", all.workload_entries, local),
            gateways: of_cluster(builder, "local gateways", all.gateways, local),
            ..all
        }
    }

    pub fn apply(&self, transaction: &mut Transaction<'_>, update: Update) {
        match update {
            Update::Changed(record) => self.apply_record(transaction, record),
            Update::Listed { cluster, kind, records } => {
                // Only the last write counts, so objects that are listed unchanged cause no work.
                self.clear(transaction, kind, |key| key.cluster == cluster);
                let in_list = |subject: &Subject| matches!(subject, Subject::Object(object) if object.kind == kind && object.key.cluster == cluster);
                transaction.replace(self.faults, in_list, []);
                let is_listed =
                    |object: &ObjectRef| object.kind == kind && object.key.cluster == cluster;
                transaction.replace(self.statuses, is_listed, []);
                records.into_iter().for_each(|record| self.apply_record(transaction, record));
            }
            Update::Remote(update) => self.apply_remote(transaction, *update),
            Update::Cluster { id, is_member } => {
                transaction.set(self.remote_clusters, &id, is_member.then_some(()));
                for kind in Kind::REMOTE.into_iter().chain([Kind::Secret]).filter(|_| !is_member) {
                    let emptied = Update::Listed { cluster: id.clone(), kind, records: Vec::new() };
                    self.apply_remote(transaction, emptied);
                }
            }
            Update::Keys { source, fetched } => {
                transaction.set(self.fetched_keys, &source, fetched)
            }
            Update::Addresses { host, resolved } => {
                transaction.set(self.resolved_hosts, &host, resolved)
            }
            Update::Health { source, diagnostics } => {
                self.set_faults(transaction, source.into(), diagnostics)
            }
        }
    }

    fn apply_remote(&self, transaction: &mut Transaction<'_>, mut update: Update) {
        let mesh_config = match &mut update {
            Update::Changed(record) if record.name.kind == Kind::MeshConfig => {
                Some((&record.name.key.cluster, record.object.take()))
            }
            Update::Listed { cluster, kind: Kind::MeshConfig, records } => {
                Some((&*cluster, records.iter_mut().find_map(|record| record.object.take())))
            }
            _ => None,
        };
        match mesh_config {
            Some((cluster, Some(Object::MeshConfig(map)))) => {
                transaction.set(self.remote_mesh_configs, cluster, Some(map))
            }
            Some((cluster, _)) => transaction.remove(self.remote_mesh_configs, cluster),
            None => {}
        }
        self.apply(transaction, update);
    }

    fn apply_record(&self, transaction: &mut Transaction<'_>, record: Record) {
        self.set(transaction, record.name.kind, &record.name.key, record.object);
        transaction.set(self.statuses, &record.name, record.status);
        self.set_faults(transaction, record.name.into(), record.diagnostics);
    }

    fn set_faults(
        &self,
        transaction: &mut Transaction<'_>,
        subject: Subject,
        diagnostics: Vec<Diagnostic>,
    ) {
        transaction.set(self.faults, &subject, (!diagnostics.is_empty()).then_some(diagnostics));
    }
}

fn of_cluster<T>(
    builder: &mut Builder,
    name: &'static str,
    all: ByObject<T>,
    cluster: &Text,
) -> ByObject<T>
where
    Arc<T>: Value,
{
    let cluster = cluster.clone();
    builder.map(name, all, move |_, key, object| (key.cluster == cluster).then(|| object.clone()))
}
