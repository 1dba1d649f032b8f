//! The objects of Gateways as the cluster has them, and the writing of one.
//!
//! Only the API server knows what an apply would change. So an object is applied once, and again
//! only when it, or what is wanted of it, is no longer what it was then.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use futures::future::select_all;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::watcher;
use kube::{Client, ResourceExt};
use mizzen_api::ObjectKey;
use mizzen_api::names::label;
use mizzen_inject::Part;
use serde_json::Value;

use crate::mirror::{self, Mirror};

/// Istio selected pods by it until 1.24, and a Deployment's selector cannot change.
const OLD_NAME_LABEL: &str = "istio.io/gateway-name";
/// The Deployment controller's own.
const ROLLOUT_ANNOTATION: &str = "deployment.kubernetes.io/revision";
/// No object has it, so an apply on this condition can only create.
const IMPOSSIBLE_VERSION: &str = "1";

pub(super) struct Wanted {
    part: Part,
    key: ObjectKey,
    /// As text, which is a tenth of the size of a tree.
    json: Box<str>,
    pub(super) digest: u64,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unwritten,
    /// With the digest of the object that came of it.
    Applied(u64),
    /// Its name is taken by an object that is not ours.
    Displaced,
}

impl Wanted {
    pub(super) fn new(part: Part, object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default().into();
        let key = mirror::key(text("namespace"), text("name"));
        let (json, digest) = (object.to_string().into(), digest(object));
        Self { part, key, json, digest, state: State::Unwritten }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.part.type_names().1, self.key)
    }
}

pub(super) struct Stored {
    client: Client,
    as_istiod: PatchParams,
    /// The digests of managed objects, in the order of [`Part::ALL`].
    mirrors: [Mirror<u64>; 5],
}

impl Stored {
    /// `manager` is istiod's, so that either control plane can remove what the other wrote.
    pub(super) fn start(client: &Client, manager: &str) -> Self {
        let mirror = |part| {
            let managed = watcher::Config::default().labels(label::GATEWAY_MANAGED);
            Mirror::start(Api::all_with(client.clone(), &resource(part)), managed, settings)
        };
        let as_istiod = PatchParams::apply(manager).force();
        Self { client: client.clone(), as_istiod, mirrors: Part::ALL.map(mirror) }
    }

    /// False until its kind has been listed.
    pub(super) fn may_differ(&self, wanted: &Wanted) -> bool {
        let stored = self.mirrors[wanted.part as usize].peek(|all| all.get(&wanted.key).copied());
        stored.is_some_and(|stored| stored.map(State::Applied) != Some(wanted.state))
    }

    pub(super) async fn changed(&mut self) {
        select_all(self.mirrors.iter_mut().map(|mirror| Box::pin(mirror.changed()))).await;
    }

    pub(super) async fn write(&self, gateway: &ObjectKey, wanted: &mut Wanted) -> kube::Result<()> {
        let (kind, name) = (resource(wanted.part), wanted.key.name.clone());
        let api = Api::namespaced_with(self.client.clone(), &wanted.key.namespace, &kind);
        let mut object: Value =
            serde_json::from_str(&wanted.json).map_err(kube::Error::SerdeError)?;
        match api.get_opt(&name).await? {
            None => object["metadata"]["resourceVersion"] = IMPOSSIBLE_VERSION.into(),
            Some(stored) if !belongs_to(&stored, gateway) => {
                if std::mem::replace(&mut wanted.state, State::Displaced) != State::Displaced {
                    report_displaced(gateway, wanted);
                }
                return Ok(());
            }
            Some(stored) => {
                object["metadata"]["resourceVersion"] = stored.resource_version().into();
                keep_old_selector(&mut object, &stored.data["spec"]);
                if State::Applied(settings(stored)) == wanted.state {
                    return Ok(());
                }
            }
        }
        let applied = api.patch(&name, &self.as_istiod, &Patch::Apply(object)).await?;
        tracing::debug!("applied {wanted}");
        wanted.state = State::Applied(settings(applied));
        Ok(())
    }
}

fn resource(part: Part) -> ApiResource {
    let (api_version, kind) = part.type_names();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// An owner of the same name may have been deleted and made again. An orphan has only its labels.
fn belongs_to(stored: &DynamicObject, gateway: &ObjectKey) -> bool {
    let mut owners = stored.owner_references().iter().filter(|owner| owner.kind == "Gateway");
    stored.labels().contains_key(label::GATEWAY_MANAGED)
        && stored.labels().get(label::GATEWAY_NAME).is_none_or(|name| gateway.name == **name)
        && owners.all(|owner| gateway.name == *owner.name)
}

fn report_displaced(gateway: &ObjectKey, wanted: &Wanted) {
    let message = format!("Gateway {gateway}: the {wanted} is not its own, and is left as it is");
    match wanted.part {
        // That is how a Gateway is given an account of the user's.
        Part::ServiceAccount => tracing::info!("{message}"),
        _ => tracing::warn!("{message}"),
    }
}

fn keep_old_selector(object: &mut Value, stored_spec: &Value) {
    let (selector, pod) = (&stored_spec["selector"], &stored_spec["template"]["metadata"]);
    if selector["matchLabels"][OLD_NAME_LABEL].is_string()
        && let Some(Value::Object(labels)) = object.pointer_mut("/spec/template/metadata/labels")
    {
        labels.insert(OLD_NAME_LABEL.into(), pod["labels"][OLD_NAME_LABEL].clone());
        object["spec"]["selector"] = selector.clone();
    }
}

/// A digest of all in a stored object that an apply could set.
fn settings(mut object: DynamicObject) -> u64 {
    object.annotations_mut().remove(ROLLOUT_ANNOTATION);
    object.data.as_object_mut().and_then(|fields| fields.remove("status"));
    let owners = Vec::from_iter(object.owner_references().iter().map(|owner| &owner.uid));
    digest(&(object.labels(), object.annotations(), owners, &object.data))
}

fn digest(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_orphan_is_adopted_only_by_the_gateway_that_its_label_names() {
        let labels = json!({label::GATEWAY_MANAGED: "any", label::GATEWAY_NAME: "edge"});
        let orphan = serde_json::from_value(json!({"metadata": {"labels": labels}})).unwrap();
        let adopts = |name: &str| belongs_to(&orphan, &mirror::key("shop".into(), name.into()));
        assert_eq!(["edge", "rival"].map(adopts), [true, false]);
    }
}
