//! A container of the user's that a template also defines, such as their own `istio-proxy`. It is
//! laid over the template's, and saved in an annotation for when the pod is injected again.

use std::borrow::Cow;
use std::collections::HashSet;

use mizzen_api::names::annotation::{INJECTION_STATUS, INTERCEPTION_MODE};
use serde_json::Value;

use crate::annotations::{self, OVERRIDES};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::merge::merge;
use crate::pod::{
    CAPTURE, CONTAINER_LISTS, CONTAINERS, PROXY, Pod, VALIDATION, field, fields, list_of, object,
    text,
};
use crate::status::Status;
use crate::{go_json, prometheus};

/// Stands for the injected image, since a container must name one.
const AUTO_IMAGE: &str = "auto";

/// What an earlier injection left on a pod.
pub(crate) struct Earlier {
    status: Option<Status>,
    saved: Option<Pod>,
}

impl Earlier {
    pub(crate) fn of(pod: &Pod) -> Result<Self> {
        let read = |json| {
            let lists =
                annotations::data(json).and_then(|it| Pod::new(object([("spec", it)])).ok());
            lists
                .ok_or_else(|| Error::annotation(OVERRIDES, "expected lists of containers in JSON"))
        };
        Ok(Self {
            status: Status::of(pod),
            saved: pod.annotation(OVERRIDES).map(read).transpose()?,
        })
    }

    pub(crate) fn was_injected(&self) -> bool {
        self.status.is_some()
    }

    /// The pod with its containers as the user wrote them, which is what templates must see.
    pub(crate) fn undo<'a>(&self, pod: &'a Pod, status_port: i64) -> Cow<'a, Pod> {
        let mut pod = Cow::Borrowed(pod);
        if self.was_injected() {
            pod.to_mut().annotations_mut().remove(INJECTION_STATUS);
            prometheus::forget(pod.to_mut(), status_port);
        }
        for list in CONTAINER_LISTS {
            let names = |containers: &[Value]| -> HashSet<String> {
                containers.iter().map(|container| text(&container["name"]).to_owned()).collect()
            };
            if let Some(status) = &self.status {
                let added =
                    HashSet::<&str>::from_iter(status.containers(list).iter().map(String::as_str));
                pod.to_mut().list_mut(list).retain(|it| !added.contains(text(&it["name"])));
            }
            if let Some(saved) = &self.saved {
                let present = names(pod.containers(list));
                let missing =
                    saved.containers(list).iter().filter(|it| !present.contains(text(&it["name"])));
                pod.to_mut().list_mut(list).extend(missing.cloned());
            }
        }
        pod
    }

    /// Lays the user's containers over those that the templates added to `pod`.
    pub(crate) fn reapply(
        &self,
        pod: &mut Pod,
        original: &Pod,
        added: &Status,
        input: &Input<'_>,
    ) -> Result<()> {
        let mut applied = Pod(object([("spec", object([]))]));
        for list in CONTAINER_LISTS {
            for name in added.containers(list) {
                if let Some(container) = self.written(original, list, name) {
                    let mut container = container.clone();
                    if container["image"] == AUTO_IMAGE {
                        fields(&mut container).remove("image");
                    }
                    applied.list_mut(list).push(container);
                }
            }
        }
        if fields(field(&mut applied.0, "spec")).is_empty() {
            return Ok(());
        }
        for list in CONTAINER_LISTS {
            for container in applied.containers(list) {
                // One at a time, which leaves the order of the pod's containers alone.
                let Some(target) =
                    pod.list_mut(list).iter_mut().find(|it| it["name"] == container["name"])
                else {
                    continue;
                };
                merge(target, container.clone())
                    .map_err(|message| Error::field(format!("spec.{list}"), message))?;
            }
        }
        if !self.was_injected() {
            pod.annotate(OVERRIDES, go_json::text(applied.spec()));
        }
        if let Some(proxy) = applied.any_container(PROXY) {
            follow_proxy_user(pod, &proxy["securityContext"], input);
        }
        Ok(())
    }

    fn written<'a>(&'a self, original: &'a Pod, list: &str, name: &str) -> Option<&'a Value> {
        let saved = self.saved.as_ref();
        let is_ours = [PROXY, CAPTURE, VALIDATION].contains(&name);
        // The proxy changes lists when a cluster gains native sidecars.
        let saved = saved
            .and_then(|it| if is_ours { it.any_container(name) } else { it.container(list, name) });
        match &self.status {
            // An application's container has since been edited by other webhooks, and must stay so.
            Some(status) if status.has_container(list, name) => saved.filter(|_| is_ours),
            _ if list == CONTAINERS => saved.or_else(|| original.container(list, name)),
            _ => saved.or_else(|| original.any_container(name)),
        }
    }
}

/// Capture exempts the proxy's traffic by its user, so it must know of one that was overridden.
fn follow_proxy_user(pod: &mut Pod, security: &Value, input: &Input<'_>) {
    let is_transparent = input.proxy.interception_mode() == "TPROXY"
        || pod.annotation(INTERCEPTION_MODE) == Some("TPROXY");
    let user = security["runAsUser"].as_i64();
    let Some(name) = [CAPTURE, VALIDATION].into_iter().find(|it| pod.any_container(it).is_some())
    else {
        return;
    };
    // TPROXY works only for root.
    if is_transparent
        && user.is_some()
        && let Some(proxy) = pod.any_container_mut(PROXY)
    {
        *field(field(proxy, "securityContext"), "runAsUser") = 0.into();
    }
    let Some(setup) = pod.any_container_mut(name) else { return };
    for key in ["runAsUser", "runAsGroup"] {
        if let Some(id) = security.get(key).filter(|_| name == VALIDATION && !is_transparent) {
            *field(field(setup, "securityContext"), key) = id.clone();
        }
    }
    if let (Some(user @ 1..), Some(arguments)) = (user, setup.get_mut("args"))
        && let Some(value) = list_of(arguments).iter_mut().skip_while(|it| **it != "-u").nth(1)
    {
        *value = user.to_string().into();
    }
}

/// OpenShift gives every container one user. Were that taken for an override, the application's
/// traffic would pass for the proxy's and escape capture.
pub(crate) fn without_assigned_user(pod: &Pod) -> Cow<'_, Pod> {
    let user = |container: &Value| container["securityContext"]["runAsUser"].as_i64();
    let containers = CONTAINER_LISTS.into_iter().flat_map(|list| pod.containers(list));
    let applications =
        containers.filter(|it| ![PROXY, CAPTURE, VALIDATION].contains(&text(&it["name"])));
    let shared = applications.filter_map(user).next_back().unwrap_or_default();
    let is_shared = pod.any_container(PROXY).is_some_and(|proxy| {
        proxy["securityContext"].is_object() && user(proxy).unwrap_or_default() == shared
    });
    let mut pod = Cow::Borrowed(pod);
    if is_shared && let Some(proxy) = pod.to_mut().any_container_mut(PROXY) {
        fields(field(proxy, "securityContext"))
            .retain(|key, _| key != "runAsUser" && key != "runAsGroup");
    }
    pod
}
