//! Warnings about objects, where `kubectl describe` shows them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use mizzen_api::ObjectRef;

use crate::request::{describe, has_code, resource_of, timely};

const COMPONENT: &str = "mizzen";
const MOST_MESSAGE_BYTES: usize = 1024;
const RETRY_WHEN_FORBIDDEN: Duration = Duration::from_secs(600);

pub struct Warning<'a> {
    pub object: &'a ObjectRef,
    /// Empty if it is not known.
    pub uid: &'a str,
    pub reason: &'static str,
    pub message: &'a str,
    /// An object has one event for each of these, whichever replica writes it, until that expires.
    pub cause: &'a str,
}

pub struct Recorder {
    client: kube::Client,
    replica: String,
    /// By namespace, when a write was last forbidden.
    forbidden: Vec<(String, Instant)>,
}

impl Recorder {
    pub fn new(client: kube::Client, replica: String) -> Self {
        Self { client, replica, forbidden: Vec::new() }
    }

    /// It tries once. What an event says is in the log too.
    pub async fn record(&mut self, warning: Warning<'_>) {
        let namespace = warning.object.key.namespace.as_str();
        self.forbidden.retain(|(_, at)| at.elapsed() < RETRY_WHEN_FORBIDDEN);
        if self.forbidden.iter().any(|(other, _)| other == namespace) {
            return;
        }
        let uid = match warning.uid {
            "" => self.uid_of(warning.object).await.unwrap_or_default(),
            known => known.into(),
        };
        let warning = Warning { uid: &uid, ..warning };
        let events = Api::<Event>::namespaced(self.client.clone(), namespace);
        match timely(events.create(&Default::default(), &self.event(&warning))).await {
            Err(error) if !has_code(&error, 409) => {
                tracing::warn!(error = describe(&error), "an event is not recorded");
                let is_forbidden = has_code(&error, 403);
                self.forbidden.extend(is_forbidden.then(|| (namespace.into(), Instant::now())));
            }
            _ => {}
        }
    }

    async fn uid_of(&self, ObjectRef { kind, key }: &ObjectRef) -> Option<String> {
        let resource =
            ApiResource { version: kind.info().versions[0].into(), ..resource_of(*kind) };
        let objects =
            Api::<DynamicObject>::namespaced_with(self.client.clone(), &key.namespace, &resource);
        timely(objects.get_metadata(&key.name)).await.ok()?.metadata.uid
    }

    fn event(&self, Warning { object, uid, reason, message, cause }: &Warning<'_>) -> Event {
        let (info, now) = (object.kind.info(), Some(Time(Timestamp::now())));
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one((
            object.to_string(),
            uid,
            reason,
            cause,
        ));
        let version = format!("{}/{}", info.group, info.versions[0]);
        Event {
            metadata: ObjectMeta {
                name: Some(format!("{COMPONENT}.{digest:016x}")),
                ..Default::default()
            },
            involved_object: ObjectReference {
                api_version: Some(version.trim_start_matches('/').into()),
                kind: Some(info.name.into()),
                namespace: Some(object.key.namespace.to_string()),
                name: Some(object.key.name.to_string()),
                uid: (!uid.is_empty()).then(|| (*uid).into()),
                ..Default::default()
            },
            type_: Some("Warning".into()),
            reason: Some((*reason).into()),
            message: Some(message[..message.floor_char_boundary(MOST_MESSAGE_BYTES)].into()),
            source: Some(EventSource {
                component: Some(COMPONENT.into()),
                host: Some(self.replica.clone()),
            }),
            count: Some(1),
            first_timestamp: now.clone(),
            last_timestamp: now,
            ..Default::default()
        }
    }
}
