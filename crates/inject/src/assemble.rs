//! The steps of one injection, in order.

use std::collections::{BTreeMap, BTreeSet};

use mizzen_api::names::label;

use crate::annotations::{USER_MOUNTS, USER_VOLUMES};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::merge::merge;
use crate::overrides::Earlier;
use crate::path::{CLUSTER, NETWORK};
use crate::pod::{
    CAPTURE, CONTAINER_LISTS, CONTAINERS, INIT_CONTAINERS, PROXY, Pod, VALIDATION, field, list_of,
    text, variable,
};
use crate::status::Status;
use crate::{annotations, probes, prometheus, spelling};

/// Custom templates that date from older releases still add it.
const CORE_DUMPS: &str = "enable-core-dump";

/// Each container is looked for among the others.
const MOST_CONTAINERS: usize = 256;

fn check_containers(pod: &Pod) -> Result<()> {
    for list in CONTAINER_LISTS {
        let wrong = |message: &str| Err(Error::field(format!("spec.{list}"), message));
        let containers = pod.containers(list);
        if containers.len() > MOST_CONTAINERS {
            return wrong(&format!("there are more than {MOST_CONTAINERS}"));
        }
        let mut names = BTreeSet::new();
        if !containers.iter().all(|container| names.insert(text(&container["name"]))) {
            return wrong("two have the same name");
        }
        if containers.iter().any(annotations::has_directive) {
            return wrong("no field of a container begins with $");
        }
    }
    Ok(())
}

/// `variables` are those of the webhook's path.
pub(crate) fn inject(input: &Input<'_>, variables: BTreeMap<String, String>) -> Result<Pod> {
    let (original, config) = (input.pod, input.config);
    annotations::check(original)?;
    check_containers(original)?;
    let earlier = Earlier::of(original)?;
    let as_written = earlier.undo(original, input.mesh.proxy.status_port());
    check_containers(&as_written)?;
    let for_templates = Input { pod: &as_written, ..*input };

    let (mut pod, mut added) = (original.clone(), Status::new(input.revision));
    for name in config.templates_for(original)? {
        let mut partial = config.render(name, &for_templates)?;
        if [USER_VOLUMES, USER_MOUNTS].iter().any(|name| original.annotation(name).is_some()) {
            spelling::mend_volumes(&mut partial);
        }
        let failed = |message| Error::template(name, message);
        added.add(&partial).map_err(failed)?;
        if input.is_native()
            && added.has_container(INIT_CONTAINERS, PROXY)
            && let Some(own) = pod.take_container(CONTAINERS, PROXY)
        {
            pod.list_mut(INIT_CONTAINERS).push(own);
        }
        merge(&mut pod.0, partial).map_err(failed)?;
        pod.check().map_err(|error| failed(error.to_string()))?;
    }
    earlier.reapply(&mut pod, original, &added, input)?;

    place_in_mesh(&mut pod, input, variables);
    prometheus::merge_metrics(&mut pod, input.mesh);
    probes::rewrite(&mut pod, input, earlier.was_injected());
    added.write(&mut pod);
    for (name, value) in &config.injected_annotations {
        pod.annotate(name, value);
    }
    reorder(&mut pod, input.holds_application());
    Ok(pod)
}

/// Tells the proxy its cluster and network. The pod's label beats the path, and that the values.
fn place_in_mesh(pod: &mut Pod, input: &Input<'_>, mut variables: BTreeMap<String, String>) {
    let global = &input.config.values.global;
    for (name, labelled, configured) in [
        (CLUSTER, None, &global.multi_cluster.cluster_name),
        (NETWORK, input.pod.label(label::NETWORK), &global.network),
    ] {
        let of_path = variables.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let value = labelled.or(of_path).unwrap_or(configured).to_owned();
        if !value.is_empty() {
            variables.insert(name.to_owned(), value);
        }
    }
    if let Some(network) = variables.get(NETWORK) {
        *field(field(field(&mut pod.0, "metadata"), "labels"), label::NETWORK) =
            network.as_str().into();
    }
    if let Some(proxy) = pod.any_container_mut(PROXY).filter(|_| !variables.is_empty()) {
        let environment = list_of(field(proxy, "env"));
        environment.retain(|old| !variables.contains_key(text(&old["name"])));
        environment.extend(variables.into_iter().map(|(name, value)| variable(&name, value)));
    }
}

fn reorder(pod: &mut Pod, holds_application: bool) {
    // Tools take the first container for the application, unless it has to wait for the proxy.
    move_container(pod, CONTAINERS, PROXY, holds_application);
    if pod.container(INIT_CONTAINERS, PROXY).is_some() {
        // The user's init containers come after the proxy, and so are in the mesh.
        for name in [CORE_DUMPS, PROXY, VALIDATION, CAPTURE] {
            move_container(pod, INIT_CONTAINERS, name, true);
        }
    } else {
        // With no proxy running yet, capture would cut the user's init containers off.
        for (name, to_front) in [(VALIDATION, true), (CAPTURE, false), (CORE_DUMPS, false)] {
            move_container(pod, INIT_CONTAINERS, name, to_front);
        }
    }
}

fn move_container(pod: &mut Pod, list: &str, name: &str, to_front: bool) {
    if let Some(container) = pod.take_container(list, name) {
        let containers = pod.list_mut(list);
        containers.insert(if to_front { 0 } else { containers.len() }, container);
    }
}
