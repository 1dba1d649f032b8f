//! Istio's admission webhooks.

use std::net::IpAddr;

use mizzen_api::LabelSelector;
use mizzen_api::names::label;
use mizzen_collections::{Selector, Text};
use serde::Deserialize;
use serde_json::Value;

use super::{items, text};
use crate::{Code, Finding, Name};

/// One that injects sidecars.
pub(crate) struct Webhook {
    pub(crate) holder: Name,
    pub(crate) position: usize,
    pub(crate) name: Text,
    /// The control plane that it calls. A tag's webhook selects by another name.
    pub(crate) revision: Text,
    pub(crate) namespaces: Selector,
    pub(crate) pods: Selector,
    /// A namespace and a name.
    pub(crate) service: Option<(Text, Text)>,
}

pub(super) fn read(holder: &Name, object: &Value, findings: &mut Vec<Finding>) -> Vec<Webhook> {
    let revision = object["metadata"]["labels"][label::REVISION].as_str();
    let is_istios = |webhook: &Value| text(&webhook["name"]).ends_with("istio.io");
    let mut webhooks = Vec::new();
    for (position, webhook) in items(&object["webhooks"]).filter(|(_, it)| is_istios(it)) {
        let client = &webhook["clientConfig"];
        findings.extend(address(holder, position, client));
        let selector = |key: &str| match &webhook[key] {
            Value::Null => Some(Selector::default()),
            written => LabelSelector::deserialize(written).ok().map(|it| it.0),
        };
        let selectors = selector("namespaceSelector").zip(selector("objectSelector"));
        if let Some((namespaces, pods)) = selectors.filter(|_| holder.kind.starts_with("Mutating"))
        {
            let service = &client["service"];
            webhooks.push(Webhook {
                holder: holder.clone(),
                position,
                name: text(&webhook["name"]).into(),
                revision: revision.unwrap_or("default").into(),
                namespaces,
                pods,
                service: (service["name"].as_str())
                    .map(|name| (text(&service["namespace"]).into(), name.into())),
            });
        }
    }
    webhooks
}

fn address(holder: &Name, position: usize, client: &Value) -> Option<Finding> {
    let report = |field: &str, message: &str| {
        holder
            .finding(
                Code::WebhookAddress,
                format!("webhooks[{position}].clientConfig{field}"),
                message,
            )
            .like(&["IST0163"])
    };
    let Some(url) = client["url"].as_str() else {
        return client["service"]
            .is_null()
            .then(|| report("", "it has neither a url nor a service"));
    };
    let url = url.parse::<http::Uri>().ok();
    let Some(host) = url.as_ref().filter(|url| url.scheme().is_some()).and_then(http::Uri::host)
    else {
        return Some(report(".url", "it is not a URL"));
    };
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok().then(|| {
        report(".url", "it names an IP address, so the control plane cannot move")
            .like(&["IST0164"])
            .note_if(true)
    })
}
