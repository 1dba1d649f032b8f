//! Pointing Prometheus at the agent, which serves the application's metrics with the proxy's.

use mizzen_api::names::parse_bool;
use serde::Serialize;

use crate::annotations::MERGE_METRICS;
use crate::mesh_settings::MeshSettings;
use crate::pod::{PROXY, Pod, entries, field, list_of, text, variable};

const SCRAPE: &str = "prometheus.io/scrape";
const PATH: &str = "prometheus.io/path";
const PORT: &str = "prometheus.io/port";

#[derive(Serialize)]
struct Scraping<'a> {
    scrape: &'a str,
    path: &'a str,
    port: &'a str,
}

pub(crate) fn merge_metrics(pod: &mut Pod, mesh: &MeshSettings) {
    let agent_port = mesh.proxy.status_port().to_string();
    let [scrape, path, port] = [SCRAPE, PATH, PORT].map(|name| setting(pod, name));
    let is_wanted =
        pod.annotation(MERGE_METRICS).and_then(parse_bool).unwrap_or(mesh.merges_metrics);
    if !is_wanted || parse_bool(scrape) == Some(false) || port == agent_port {
        return;
    }
    if [scrape, path, port] != [""; 3] {
        let own =
            serde_json::to_string(&Scraping { scrape, path, port }).expect("text can be written");
        if let Some(proxy) = pod.any_container_mut(PROXY) {
            list_of(field(proxy, "env")).push(variable("ISTIO_PROMETHEUS_ANNOTATIONS", own));
        }
    }
    clear(pod);
    pod.annotate(SCRAPE, "true");
    pod.annotate(PATH, "/stats/prometheus");
    pod.annotate(PORT, agent_port);
}

/// Removes the annotations if they point at the agent.
pub(crate) fn forget(pod: &mut Pod, agent_port: i64) {
    if setting(pod, PORT) == agent_port.to_string() {
        clear(pod);
    }
}

fn clear(pod: &mut Pod) {
    pod.annotations_mut().retain(|key, _| ![SCRAPE, PATH, PORT].iter().any(|it| spells(key, it)));
}

fn setting<'a>(pod: &'a Pod, name: &str) -> &'a str {
    let found = entries(&pod.metadata()["annotations"]).find(|(key, _)| spells(key, name));
    found.map_or("", |(_, value)| text(value))
}

/// Prometheus takes all punctuation for an underscore.
fn spells(key: &str, name: &str) -> bool {
    let plain = |byte: u8| if byte.is_ascii_alphanumeric() { byte } else { b'_' };
    key.len() == name.len() && key.bytes().map(plain).eq(name.bytes().map(plain))
}
