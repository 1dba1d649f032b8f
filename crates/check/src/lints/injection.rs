//! Pods that lack the sidecar they should have, and namespaces that are unclear about it.

use std::collections::BTreeMap;

use mizzen_api::names::label;
use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::Labels;
use mizzen_inject::Error;

use super::{Linter, finding};
use crate::injection::{NAMESPACE_LABEL, Prospect};
use crate::survey::Workload;
use crate::{Code, Finding, Name};

/// The image that the injector is to replace.
const AUTO: &str = "auto";

impl Linter<'_> {
    pub(super) fn injection(&self) {
        let policies = self.view.all(self.objects.request_authentications);
        let mut outdated = BTreeMap::<_, Vec<_>>::new();
        for ((name, workload), prospect) in
            self.check.survey.workloads().zip(&self.members.prospects)
        {
            self.findings.borrow_mut().extend(admission(name, workload, prospect));
            if let (Prospect::Injected(Some(current)), Some((_, image))) =
                (prospect, &workload.proxy)
                && workload.path.is_empty()
                && image != AUTO
                && image != current
                && workload
                    .annotation(mizzen_api::names::annotation::INJECTION_TEMPLATES)
                    .is_none_or(|it| it.contains("sidecar"))
            {
                outdated.entry(&name.namespace).or_default().push((&name.name, image, current));
            }
            if let Some((policy, _)) = policies.first().filter(|_| workload.fetches_anywhere) {
                let message = format!(
                    "without BLOCKED_CIDRS_IN_JWKS_URIS, a RequestAuthentication such as {policy} can have it call addresses inside the network"
                );
                self.report(name.finding(
                    Code::UnrestrictedKeys,
                    "spec.template.spec.containers",
                    message,
                ));
            }
        }
        for (namespace, pods) in outdated {
            let key = self.check.settings.installation.key(Default::default(), namespace.clone());
            let (pod, image, current) = pods[0];
            let others = match pods.len() - 1 {
                0 => String::new(),
                count => format!(", and {count} more differ too"),
            };
            let message =
                format!("the pod {pod} runs {image} where a new one would get {current}{others}");
            self.report(finding((Kind::Namespace, &key), Code::OutdatedProxy, "", message));
        }
        for (key, namespace) in self.view.all(self.objects.namespaces) {
            self.namespace(key, &namespace.metadata.labels);
        }
    }

    fn namespace(&self, key: &ObjectKey, labels: &Labels) {
        let about = (Kind::Namespace, key);
        let set = Vec::from_iter(
            [NAMESPACE_LABEL, label::REVISION, label::DATAPLANE_MODE]
                .into_iter()
                .filter(|it| labels.get(it).is_some()),
        );
        let is_system =
            key.name == self.check.settings.installation.namespace || key.name.starts_with("kube-");
        let is_off = labels.get(NAMESPACE_LABEL).is_some_and(|it| it != "enabled");
        match set[..] {
            [] if !is_system => {
                let message = match self.members.injects_by_default {
                    true => {
                        "it has no label for the mesh, and its pods get sidecars by enableNamespacesByDefault"
                    }
                    false => {
                        "it is not in the mesh; the label istio-injection=disabled would say that this is meant"
                    }
                };
                self.report(finding(about, Code::UnlabelledNamespace, "metadata.name", message));
            }
            [winner, loser, ..] if !is_off => {
                let message = format!("{winner} prevails over it when a pod is created");
                self.report(finding(
                    about,
                    Code::RivalLabels,
                    format!("metadata.labels.{loser}"),
                    message,
                ));
            }
            _ => {}
        }
    }
}

fn admission(name: &Name, workload: &Workload, prospect: &Prospect) -> Option<Finding> {
    let (is_pod, is_created) = (workload.path.is_empty(), workload.is_created);
    let auto = workload.proxy.as_ref().filter(|(_, image)| image == AUTO).map(|(field, _)| field);
    let is_injected = workload.proxy.is_some()
        || workload.annotation(mizzen_api::names::annotation::INJECTION_STATUS).is_some();
    let report = |code, field: &str, message: &str| name.finding(code, field, message);
    Some(match (prospect, auto) {
        (Prospect::Refused(Error::Annotation { name: key, message }), _) => report(
            Code::InvalidAnnotation,
            &format!("{}metadata.annotations.{key}", workload.path),
            message,
        ),
        (_, Some(field)) if is_created => {
            report(Code::ImageAuto, field, "the pod was not injected, so it cannot start")
        }
        (Prospect::LeftAlone, Some(field)) => report(
            Code::ImageAuto,
            field,
            "only injection replaces this image, and the pod would not be injected",
        ),
        (Prospect::Unknown, Some(field)) => report(
            Code::ImageAuto,
            field,
            "only injection replaces this image, and its Namespace is not among the files",
        )
        .note_if(true),
        (_, Some(field)) if is_pod => {
            report(Code::ImageAuto, field, "the pod starts only if it is injected as it is created")
                .note_if(true)
        }
        (Prospect::Injected(_), None) if is_pod && !is_injected => match is_created {
            true => report(
                Code::NotInjected,
                "",
                "it has no sidecar, and a new pod would get one: restart it",
            ),
            false => report(
                Code::NotInjected,
                "",
                "it has no sidecar yet, and gets one only as it is created",
            )
            .note_if(true),
        },
        _ => return None,
    })
}
