//! Telling the API server which roots our webhooks are under, and when validation may fail closed.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::api::{Api, DynamicObject, PostParams};
use kube::runtime::watcher;
use kube::{Client, ResourceExt};
use mizzen_api::names::label;
use mizzen_collections::Text;
use mizzen_identity::Trust;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::mirror::Mirror;
use crate::pace::Pace;
use crate::request::{describe, has_code, resource, timely};

pub(crate) const GROUP: &str = "admissionregistration.k8s.io";
const INJECTOR_SUFFIX: &str = "sidecar-injector.istio.io";
const ALWAYS_REJECT: &str = "internal.istio.io/webhook-always-reject";
/// GitOps tools are set up to leave this manager's fields alone.
const FIELD_MANAGER: &str = "pilot-discovery";

#[derive(Clone, Copy, PartialEq)]
pub enum Hooks {
    Injection,
    Validation,
}

impl Hooks {
    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Injection => "MutatingWebhookConfiguration",
            Self::Validation => "ValidatingWebhookConfiguration",
        }
    }
}

/// Keeps the configurations that are labelled with a revision, those of its tags included. It takes
/// no lock, since a shared one would leave all revisions but one unattended.
#[derive(Clone)]
pub struct Patcher {
    pub client: Client,
    pub hooks: Hooks,
    pub namespace: Text,
    pub revision: Text,
}

impl Patcher {
    pub async fn keep(self, mut trust: watch::Receiver<Arc<Trust>>) {
        let api = Api::all_with(self.client.clone(), &resource(GROUP, self.hooks.kind()));
        let ours = format!("{}={}", label::REVISION, self.revision);
        let mut stored =
            Mirror::start(api.clone(), watcher::Config::default().labels(&ours), |it| it.data);
        let mut pace = Pace::new(self.hooks.kind());
        loop {
            let roots = trust.borrow_and_update().clone();
            let wrong = stored.read(|stored| {
                let wrong = stored.iter().filter(|&(_, body)| {
                    let mut body = body.clone();
                    self.set_roots(&mut body, &roots) || self.fail_closed(&mut body)
                });
                Vec::from_iter(wrong.map(|(key, _)| key.name.clone()))
            });
            for name in pace.due(wrong.unwrap_or_default()) {
                let outcome = self.write(&api, &name, &roots).await;
                pace.note(name, outcome);
            }
            tokio::select! {
                () = stored.changed() => {}
                Ok(()) = trust.changed() => {}
                () = pace.next() => {}
            }
        }
    }

    /// One step at a time: validation cannot be tried out before the roots are in place.
    async fn write(&self, api: &Api<DynamicObject>, name: &str, roots: &Trust) -> kube::Result<()> {
        let Some(mut stored) = timely(api.get_opt(name)).await? else { return Ok(()) };
        if stored.labels().get(label::REVISION).is_none_or(|theirs| **theirs != *self.revision) {
            return Ok(());
        }
        let step = if self.set_roots(&mut stored.data, roots) {
            "has the roots"
        } else if self.fail_closed(&mut stored.data) && self.validation_works().await? {
            "now fails closed"
        } else {
            return Ok(());
        };
        let parameters = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        timely(api.replace(name, &parameters, &stored)).await?;
        tracing::info!("{} {name} {step}", self.hooks.kind());
        Ok(())
    }

    fn entries<'a>(&self, body: &'a mut Value) -> impl Iterator<Item = &'a mut Value> + use<'a> {
        let takes_all = self.hooks == Hooks::Validation;
        let all = body.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten();
        all.filter(move |entry| {
            takes_all || entry["name"].as_str().is_some_and(|name| name.ends_with(INJECTOR_SUFFIX))
        })
    }

    /// Says whether that changed anything. The same roots in another layout stay, since an istiod
    /// beside us would write its own back.
    fn set_roots(&self, body: &mut Value, roots: &Trust) -> bool {
        let mut changed = false;
        for entry in self.entries(body) {
            let bundle = &mut entry["clientConfig"]["caBundle"];
            let stored = bundle.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
            if !stored.is_some_and(|stored| roots.is_exactly(&stored)) {
                *bundle = json!(BASE64_STANDARD.encode(roots.bundle()));
                changed = true;
            }
        }
        changed
    }

    /// Says whether that changed anything.
    fn fail_closed(&self, body: &mut Value) -> bool {
        let open = self.entries(body).filter(|entry| entry["failurePolicy"] == "Ignore");
        let open = open.filter(|_| self.hooks == Hooks::Validation);
        open.fold(false, |_, entry| {
            entry["failurePolicy"] = json!("Fail");
            true
        })
    }

    /// Offers the API server an object that the webhook always refuses, without storing it.
    async fn validation_works(&self) -> kube::Result<bool> {
        let kind = resource("networking.istio.io", "Gateway");
        let mut probe = DynamicObject::new("invalid-gateway", &kind).data(json!({"spec": {}}));
        probe.labels_mut().insert(label::REVISION.into(), self.revision.to_string());
        probe.annotations_mut().insert(ALWAYS_REJECT.into(), "true".into());
        let api =
            Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &kind);
        let dry_run = PostParams { dry_run: true, field_manager: None };
        let Err(error) = timely(api.create(&dry_run, &probe)).await else { return Ok(false) };
        let answer = describe(&error);
        // Without the kind, or with a webhook that bars dry runs, there is no way to find out.
        let cannot_tell = has_code(&error, 404) || answer.contains("does not support dry run");
        if cannot_tell || answer.contains("denied the request") { Ok(true) } else { Err(error) }
    }
}
