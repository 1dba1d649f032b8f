//! The field names of volumes and mounts that a pod's annotations add.
//!
//! istiod reads them in any letter case, and manifests have come to depend on that. The API server drops
//! a field in the wrong case, and a volume with no source is then an empty folder.

use serde_json::Value;

use crate::pod::CONTAINER_LISTS;

const FIELDS: &str = "\
    name mountPath mountPropagation readOnly recursiveReadOnly subPath subPathExpr \
    configMap secret secretName items key path mode defaultMode optional emptyDir medium sizeLimit \
    hostPath type persistentVolumeClaim claimName nfs server image reference pullPolicy \
    csi driver fsType volumeAttributes nodePublishSecretRef \
    projected sources serviceAccountToken audience expirationSeconds \
    clusterTrustBundle signerName labelSelector \
    downwardAPI fieldRef apiVersion fieldPath resourceFieldRef containerName resource divisor \
    ephemeral volumeClaimTemplate";
/// The keys below these are left as they are, since some are the user's own.
const OPAQUE: [&str; 4] = ["volumeAttributes", "options", "labelSelector", "volumeClaimTemplate"];

/// `partial` is what a template gave.
pub(crate) fn mend_volumes(partial: &mut Value) {
    let Some(spec) = partial.get_mut("spec") else { return };
    spec.get_mut("volumes").into_iter().for_each(mend);
    for list in CONTAINER_LISTS {
        let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        containers.filter_map(|container| container.get_mut("volumeMounts")).for_each(mend);
    }
}

fn mend(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(mend),
        Value::Object(fields) => {
            for (written, mut value) in std::mem::take(fields) {
                let known = FIELDS.split(' ').find(|field| field.eq_ignore_ascii_case(&written));
                let name = known.map_or(written, String::from);
                if !OPAQUE.contains(&name.as_str()) {
                    mend(&mut value);
                }
                fields.insert(name, value);
            }
        }
        _ => {}
    }
}
