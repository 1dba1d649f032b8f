//! The graph's inputs, one for each kind, and the part of them that is in the mesh.

use std::sync::Arc;

use mizzen_api::security::{FetchedKeys, KeySource};
use mizzen_api::status::StoredStatus;
use mizzen_api::{
    Diagnostic, Kind, Object, ObjectKey, ObjectRef, Record, Subject, Update, for_each_kind,
};
use mizzen_collections::{Input, Shared, Transaction};

use crate::{Builder, ByObject, Config};

macro_rules! declare_inputs {
    ($($variant:ident, $input:ident, $type:ty, $info:tt;)*) => {
        /// Everything that the sources hold.
        #[derive(Clone, Copy)]
        pub struct Inputs {
            $(pub $input: Input<ObjectKey, Arc<$type>>,)*
            pub fetched_keys: Input<KeySource, FetchedKeys>,
            pub(crate) statuses: Input<ObjectRef, Shared<StoredStatus>>,
            /// What the sources found wrong, so that it stands beside what transforms find.
            faults: Input<Subject, Vec<Diagnostic>>,
        }

        /// The objects in namespaces that the discovery selectors admit.
        #[derive(Clone, Copy)]
        pub struct Objects {
            $(pub $input: ByObject<$type>,)*
        }

        impl Objects {
            /// Always empty.
            pub(crate) fn none(builder: &mut Builder) -> Self {
                Self { $($input: builder.input("nothing").collection(),)* }
            }
        }

        impl Inputs {
            pub(crate) fn declare(builder: &mut Builder) -> Self {
                let inputs = Self {
                    $($input: builder.input(Kind::$variant.info().name),)*
                    fetched_keys: builder.input("fetched keys"),
                    statuses: builder.input("stored statuses"),
                    faults: builder.input("source faults"),
                };
                builder.map("reported faults", inputs.faults.collection(), |context, _, diagnostics| {
                    diagnostics.iter().for_each(|diagnostic| context.report(diagnostic.clone()));
                    None::<()>
                });
                inputs
            }

            pub(crate) fn discovered(self, builder: &mut Builder, config: Config) -> Objects {
                Objects {
                    $($input: builder.map(concat!("discovered ", stringify!($input)), self.$input.collection(), move |context, key, object| {
                        let namespace = if Kind::$variant == Kind::Namespace { &key.name } else { &key.namespace };
                        config.discovers(context, key, namespace).then(|| Arc::clone(object))
                    }),)*
                }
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

impl Inputs {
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
            Update::Keys { source, fetched } => {
                transaction.set(self.fetched_keys, &source, fetched)
            }
            Update::Health { source, diagnostics } => {
                self.set_faults(transaction, source.into(), diagnostics)
            }
        }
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
