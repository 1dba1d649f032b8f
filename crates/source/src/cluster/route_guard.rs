//! Holding routes back while BackendTLSPolicies may not be listed.
//!
//! A replica that starts without that right serves nothing. One that is serving cannot stop, but a
//! route that it took in might lead in plaintext to a backend whose policy it cannot see.

use std::collections::BTreeMap;
use std::sync::Arc;

use mizzen_api::{Kind, ObjectRef, Update};
use parking_lot::Mutex;

use crate::Sink;

const GUARDED: [Kind; 7] = [
    Kind::HttpRoute,
    Kind::GrpcRoute,
    Kind::TlsRoute,
    Kind::TcpRoute,
    Kind::Ingress,
    Kind::VirtualService,
    Kind::ServiceEntry,
];

#[derive(Clone, Default)]
pub(super) struct RouteGuard(Arc<Mutex<Option<Held>>>);

/// Only the latest of each, so it is no larger than the cluster.
#[derive(Default)]
struct Held {
    lists: BTreeMap<Kind, Update>,
    changes: BTreeMap<ObjectRef, Update>,
}

impl RouteGuard {
    /// The next list of the policies opens it again.
    pub(super) fn close(&self) {
        self.0.lock().get_or_insert_default();
    }

    pub(super) fn before<S: Sink>(&self, sink: S) -> impl Sink + use<S> {
        let state = self.0.clone();
        move |mut updates: Vec<Update>| {
            // Held while sending, so that what is released never follows something newer.
            let mut state = state.lock();
            let opens = |it: &_| matches!(it, Update::Listed { kind: Kind::BackendTlsPolicy, .. });
            if let Some(held) = state.take_if(|_| updates.iter().any(opens)) {
                updates.extend(held.lists.into_values().chain(held.changes.into_values()));
            } else if let Some(held) = state.as_mut() {
                updates = updates.into_iter().filter_map(|update| held.sift(update)).collect();
            }
            sink(updates)
        }
    }
}

impl Held {
    /// Gives back what need not wait. A removal opens no way to a backend.
    fn sift(&mut self, update: Update) -> Option<Update> {
        match &update {
            Update::Listed { kind, records, .. } if GUARDED.contains(kind) => {
                self.changes.retain(|object, _| object.kind != *kind);
                if records.is_empty() {
                    self.lists.remove(kind);
                    return Some(update);
                }
                self.lists.insert(*kind, update);
                None
            }
            Update::Changed(record) if GUARDED.contains(&record.name.kind) => {
                let is_removal = record.object.is_none();
                if is_removal && !self.lists.contains_key(&record.name.kind) {
                    self.changes.remove(&record.name);
                } else {
                    self.changes.insert(record.name.clone(), update.clone());
                }
                is_removal.then_some(update)
            }
            _ => Some(update),
        }
    }
}

#[cfg(test)]
mod tests {
    use mizzen_api::{Installation, Record};
    use serde_json::json;

    use super::*;

    fn record(kind: Kind, name: &str, host: &str) -> Record {
        let object =
            json!({"metadata": {"name": name, "namespace": "shop"}, "spec": {"hosts": [host]}});
        let object = serde_json::value::to_raw_value(&object).unwrap();
        Record::from_json(&Installation::default(), kind, &object)
    }

    #[test]
    fn routes_wait_for_the_policies_and_removals_and_other_kinds_do_not() {
        let (guard, (sender, sent)) = (RouteGuard::default(), std::sync::mpsc::channel());
        let sink = guard.before(move |updates| sender.send(updates).is_ok());
        let pass = |update: &Update| {
            sink(vec![update.clone()]);
            sent.recv().unwrap()
        };
        let route = |name, host| Update::Changed(record(Kind::VirtualService, name, host));
        let removal = |kind, name| Update::Changed(Record::absent(record(kind, name, "a").name));
        let list = |kind, records| Update::Listed { cluster: "c".into(), kind, records };
        let entries = list(Kind::ServiceEntry, vec![record(Kind::ServiceEntry, "old", "a")]);
        let policies = list(Kind::BackendTlsPolicy, Vec::new());
        assert_eq!(pass(&route("web", "a")), [route("web", "a")]);

        guard.close();
        let superseded = Update::Changed(record(Kind::ServiceEntry, "stale", "a"));
        let held = [route("web", "b"), route("web", "c"), route("brief", "a"), superseded];
        for update in held.iter().chain([&entries]) {
            assert_eq!(pass(update), []);
        }
        for update in [
            removal(Kind::VirtualService, "brief"),
            removal(Kind::ServiceEntry, "old"),
            list(Kind::HttpRoute, Vec::new()),
            Update::Changed(record(Kind::AuthorizationPolicy, "deny", "a")),
        ] {
            assert_eq!(pass(&update), [update]);
        }

        let released = [entries, removal(Kind::ServiceEntry, "old"), route("web", "c")];
        assert_eq!(pass(&policies), [&[policies][..], &released].concat());
        assert_eq!(pass(&route("web", "d")), [route("web", "d")]);
    }
}
