//! Whether the parameters that a Gateway names can be used. Its listeners are served either way.

use std::sync::Arc;

use mizzen_api::gateway::Role;
use mizzen_api::{Kind, ObjectKey, ObjectRef};
use mizzen_collections::Collection;

use super::Converter;
use super::verdicts::{Fault, without_effect};
use crate::secrets::Verdict;
use crate::{Builder, Context};

#[derive(Clone, Copy)]
pub(super) struct Parameters {
    /// For each deployed Gateway that names any.
    pub(super) standings: Collection<ObjectKey, Standing>,
    pub(super) wanted_maps: Collection<ObjectRef, ()>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Standing {
    map: Option<ObjectRef>,
    pub(super) is_pending: bool,
    pub(super) fault: Option<Fault>,
}

impl Parameters {
    pub(super) fn declare(builder: &mut Builder, converter: &Arc<Converter>) -> Self {
        let (sources, classes) = (converter.sources, converter.classes.clone());
        builder.map(
            "class parameters",
            sources.objects.gateway_classes,
            move |context, key, it| {
                if it.spec.parameters_ref.is_some()
                    && classes.role(&it.spec.controller_name).is_some()
                {
                    let class = key.of_kind(Kind::GatewayClass);
                    context.report(without_effect(&class, "spec.parametersRef"));
                }
                None::<()>
            },
        );
        let (this, gateways) = (converter.clone(), sources.objects.gateways);
        let standings =
            builder.map("gateway parameters", gateways, move |context, key, gateway| {
                let reference = gateway.spec.infrastructure.parameters_ref.as_ref()?;
                let is_deployed =
                    gateway.is_managed() && *context.get(sources.roles.0, key)? != Role::Remote;
                is_deployed.then(|| this.standing(context, key, reference.config_map(key)))
            });
        let wanted_maps = builder.distinct("parameter maps", standings, |_, it| it.map.clone());
        Self { standings, wanted_maps }
    }
}

impl Converter {
    fn standing(
        &self,
        context: &Context<'_>,
        gateway: &ObjectKey,
        map: Option<ObjectKey>,
    ) -> Standing {
        let map = map.map(|key| key.of_kind(Kind::ConfigMap));
        let (is_pending, problem) = match &map {
            Some(map) => {
                let verdict = self.sources.secrets.patches(context, &map.key);
                (verdict == Verdict::Pending, verdict.problem().map(|it| format!("{map}: {it}")))
            }
            None => (false, Some("parameters can be taken only from a ConfigMap".into())),
        };
        let fault = problem.map(|problem| Fault::new("InvalidParameters", problem));
        if let Some(fault) = &fault {
            let gateway = gateway.of_kind(Kind::Gateway);
            context.report(fault.diagnostic(&gateway, "spec.infrastructure.parametersRef"));
        }
        Standing { map, is_pending, fault }
    }
}
