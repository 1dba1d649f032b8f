//! The connected proxies, in the shapes that istioctl and Kiali read.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use mizzen_translate::envoy::values::structure;
use mizzen_wire::envoy::admin::v3::UpdateFailureState;
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::envoy::service::status::v3::client_config::GenericXdsConfig;
use mizzen_wire::envoy::service::status::v3::{ClientConfig, ConfigStatus};
use mizzen_wire::google::protobuf::{Any, Timestamp};
use mizzen_wire::{pack, type_url};
use mizzen_xds::{Connection, Hub, Profile, Progress};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

/// The types that have fields of their own in `syncz`.
const OLDER_FIELDS: [(&str, &str); 4] = [
    (type_url::CLUSTER, "cluster"),
    (type_url::LISTENER, "listener"),
    (type_url::ROUTE, "route"),
    (type_url::ASSIGNMENT, "endpoint"),
];

/// A list whose entries are made as they are written.
struct Each<'a, F>(&'a [Arc<Connection>], F);

impl<F: Fn(&Connection) -> Value> Serialize for Each<'_, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|connection| self.1(connection)))
    }
}

pub(super) fn id(connection: &Connection) -> String {
    format!("{}-{}", connection.name, connection.number)
}

fn date(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

pub(super) fn syncz(connections: &[Arc<Connection>]) -> impl Serialize {
    Each(connections, |connection: &Connection| {
        let Profile { cluster, version, kind, .. } = &connection.profile;
        let mut entry = json!({ "proxy": connection.name, "proxy_type": kind, "cluster_id": cluster, "istio_version": version });
        for Progress { type_url, sent, acknowledged, rejection } in connection.progress() {
            let fields = [
                ("sent", sent.map(|(nonce, _)| nonce.to_string())),
                ("acked", acknowledged.map(|nonce| nonce.to_string())),
                ("sentTime", sent.map(|(_, time)| date(time))),
                ("lastError", rejection.map(|reason| reason.to_string())),
            ];
            let older = OLDER_FIELDS.iter().find(|(url, _)| *url == type_url);
            entry["resources"][type_url] = json!({});
            for (name, value) in fields.into_iter().filter_map(|(name, value)| Some((name, value?)))
            {
                if let (Some((_, prefix)), "sent" | "acked") = (older, name) {
                    entry[format!("{prefix}_{name}")] = value.clone().into();
                }
                entry["resources"][type_url][name] = value.into();
            }
        }
        entry
    })
}

/// With `hub`, each type that is watched lists its resources.
pub(super) fn adsz(connections: &[Arc<Connection>], hub: Option<&Hub>) -> impl Serialize {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Page<T> {
        total_clients: usize,
        clients: T,
    }

    let clients = Each(connections, move |connection: &Connection| {
        let watches = connection.progress().into_iter().map(|Progress { type_url, .. }| {
            let resources =
                hub.map(|hub| hub.intended_for(connection, type_url)).unwrap_or_default();
            (type_url.to_owned(), resources.iter().map(|it| it.name().as_str()).collect::<Value>())
        });
        json!({
            "connectionId": id(connection),
            "connectedAt": date(connection.since),
            "address": connection.profile.address.map(|it| std::net::SocketAddr::new(it.ip().to_canonical(), it.port())),
            "watches": Map::from_iter(watches),
        })
    });
    Page { total_clients: connections.len(), clients }
}

pub(super) fn client_configs(connections: &[Arc<Connection>]) -> Vec<Any> {
    let config = |connection: &Arc<Connection>| {
        let Profile { namespace, cluster, version, .. } = &connection.profile;
        let metadata =
            json!({ "NAMESPACE": namespace, "CLUSTER_ID": cluster, "ISTIO_VERSION": version });
        let (id, metadata) = (connection.name.to_string(), Some(structure(&metadata)));
        pack(&ClientConfig {
            node: Some(Node { id, metadata, ..Default::default() }),
            generic_xds_configs: connection.progress().into_iter().map(standing).collect(),
            ..Default::default()
        })
    };
    connections.iter().map(config).collect()
}

fn standing(Progress { type_url, sent, acknowledged, rejection }: Progress) -> GenericXdsConfig {
    let status = match sent {
        _ if rejection.is_some() => ConfigStatus::Error,
        None => ConfigStatus::NotSent,
        Some((nonce, _)) if acknowledged == Some(nonce) => ConfigStatus::Synced,
        Some(_) => ConfigStatus::Stale,
    };
    let since_epoch = sent.and_then(|(_, time)| time.duration_since(UNIX_EPOCH).ok());
    let last_updated = since_epoch.map(|it| Timestamp { seconds: it.as_secs() as i64, nanos: 0 });
    GenericXdsConfig {
        type_url: type_url.to_owned(),
        config_status: status.into(),
        last_updated,
        error_state: rejection.map(|reason| UpdateFailureState {
            last_update_attempt: last_updated,
            details: reason.to_string(),
            ..Default::default()
        }),
        ..Default::default()
    }
}
