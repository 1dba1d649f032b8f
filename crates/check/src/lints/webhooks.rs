//! Injection webhooks that are both called for one pod, or that call nothing.

use std::collections::{BTreeMap, BTreeSet};

use mizzen_collections::{Labels, Requirement, Selector, Text};

use super::Linter;
use crate::Code;
use crate::presence::Sort;

/// istioctl turns a webhook off with a selector for this label, which nothing has.
const DEACTIVATED: &str = "istio.io/deactivated";

impl Linter<'_> {
    pub(super) fn webhooks(&self) {
        let webhooks = self.check.survey.webhooks();
        let webhooks =
            Vec::from_iter(webhooks.filter(|it| it.namespaces.labels.get(DEACTIVATED).is_none()));
        let services = self.mesh.inputs.services.collection();

        for (index, own) in webhooks.iter().enumerate() {
            let path = format!("webhooks[{}]", own.position);
            let others = webhooks.iter().enumerate().filter(|(other, _)| *other != index);
            let rival = others.map(|(_, it)| it).find(|it| {
                overlap(&own.namespaces, &it.namespaces) && overlap(&own.pods, &it.pods)
            });
            if let Some(rival) = rival {
                let message = format!(
                    "{} of {} selects some of the same pods, which are then injected twice",
                    rival.name, rival.holder
                );
                self.report(own.holder.finding(Code::OverlappingWebhooks, &path, message));
            }
            let service = own
                .service
                .clone()
                .map(|(namespace, name)| self.check.settings.installation.key(namespace, name));
            if let Some(key) = service.filter(|key| self.view.get(services, key).is_none()) {
                let (field, message) =
                    (path + ".clientConfig.service", format!("there is no Service {key}"));
                self.report_missing(
                    own.holder.finding(Code::WebhookAddress, field, message).like(&["IST0139"]),
                    Sort::Service,
                    Some(&key.namespace),
                );
            }
        }
    }
}

/// Whether some labels match both. Each condition is on one label, so each label is tried alone.
fn overlap(left: &Selector, right: &Selector) -> bool {
    let mut by_key = BTreeMap::<Text, (Vec<Requirement>, BTreeSet<Text>)>::new();
    for selector in [left, right] {
        let equalities = selector
            .labels
            .pairs()
            .iter()
            .map(|(key, value)| Requirement::In(key.clone(), [value.clone()].into()));
        for requirement in equalities.chain(selector.requirements.iter().cloned()) {
            let (key, values) = match &requirement {
                Requirement::In(key, values) | Requirement::NotIn(key, values) => {
                    (key, &values[..])
                }
                Requirement::Exists(key) | Requirement::DoesNotExist(key) => (key, &[][..]),
            };
            let (requirements, mentioned) = by_key.entry(key.clone()).or_default();
            mentioned.extend(values.iter().cloned());
            requirements.push(requirement);
        }
    }
    by_key.into_iter().all(|(key, (requirements, mentioned))| {
        let both = Selector { labels: Labels::default(), requirements: requirements.into() };
        // No label's value has a space, so this stands for all that are not mentioned.
        let mut values = mentioned.into_iter().chain(["any other".into()]);
        both.matches(&Labels::default())
            || values.any(|value| both.matches(&Labels::from_iter([(key.clone(), value)])))
    })
}
