//! Which revision a Gateway API object belongs to, by its label, its namespace's and the tags.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher;
use kube::{Client, ResourceExt};
use mizzen_api::Installation;
use mizzen_api::names::label;
use mizzen_collections::Text;

use crate::Discovered;
use crate::mirror::{self, Mirror};
use crate::request::resource;
use crate::webhooks::{self, Hooks};

const DEFAULT: &str = "default";
const TAG_LABEL: &str = "istio.io/tag";
/// Istio's base chart labels it with the default revision.
const DEFAULT_VALIDATOR: &str = "istiod-default-validator";

pub struct Ownership {
    revision: Text,
    discovered: Discovered,
    /// A tag is a webhook configuration, a Service, or both.
    tags: [Mirror<Pointer>; 2],
    validator: Mirror<Pointer>,
}

#[derive(PartialEq)]
struct Pointer {
    tag: Text,
    revision: Text,
}

impl Pointer {
    fn of(object: DynamicObject) -> Self {
        let label = |key| object.labels().get(key).map_or("", String::as_str).into();
        Self { tag: label(TAG_LABEL), revision: label(label::REVISION) }
    }
}

impl Ownership {
    pub fn start(client: &Client, installation: &Installation, discovered: Discovered) -> Self {
        let hooks =
            |hooks: Hooks| Api::all_with(client.clone(), &resource(webhooks::GROUP, hooks.kind()));
        let services =
            Api::namespaced_with(client.clone(), &installation.namespace, &resource("", "Service"));
        let tags =
            |api| Mirror::start(api, watcher::Config::default().labels(TAG_LABEL), Pointer::of);
        let validator = mirror::named(DEFAULT_VALIDATOR);
        Self {
            revision: installation.revision.clone().unwrap_or_else(|| DEFAULT.into()),
            discovered,
            tags: [hooks(Hooks::Injection), services].map(tags),
            validator: Mirror::start(hooks(Hooks::Validation), validator, Pointer::of),
        }
    }

    /// False until the tags are known, and for an object outside the mesh's namespaces.
    pub fn owns(&self, object: &ObjectMeta) -> bool {
        let discovered = self.discovered.borrow();
        let namespace = object.namespace.as_deref().map(|name| discovered.get(&Text::from(name)));
        if namespace.is_some_and(|found| found.is_none()) {
            return false;
        }
        let own = object.labels.as_ref().and_then(|labels| labels.get(label::REVISION));
        let inherited = namespace.flatten().and_then(|it| it.metadata.labels.get(label::REVISION));
        let inherited = inherited.map(Text::as_str);
        self.answers_to(own.map(String::as_str).or(inherited).unwrap_or_default()) == Some(true)
    }

    fn answers_to(&self, asked: &str) -> Option<bool> {
        let name = if asked.is_empty() { DEFAULT } else { asked };
        let mut targets = Vec::new();
        for tags in &self.tags {
            tags.peek(|tags| {
                let named = tags.values().filter(|pointer| pointer.tag == name);
                targets.extend(named.map(|pointer| pointer.revision.clone()));
            })?;
        }
        let is_default =
            self.validator.peek(|found| found.values().any(|it| it.revision == self.revision))?;
        let by_validator = asked.is_empty() && targets.is_empty() && is_default;
        Some(self.revision == name || targets.contains(&self.revision) || by_validator)
    }

    /// Waits until some answer may have changed.
    pub async fn changed(&mut self) {
        let [webhooks, services] = &mut self.tags;
        tokio::select! {
            () = webhooks.changed() => {}
            () = services.changed() => {}
            () = self.validator.changed() => {}
            Ok(()) = self.discovered.changed() => {}
        }
    }
}
