//! The objects that run a Gateway: its account, its Deployment, its Service and what scales them.

mod parameters;
mod site;

use std::sync::Arc;

use mizzen_api::gateway::Role;
use mizzen_api::names::label;
use mizzen_collections::Text;
use serde_json::Value;

pub use self::parameters::Parameters;
pub(crate) use self::site::{ServicePort, Site};
use crate::built_in;
use crate::error::{Error, Result};
use crate::go_template::GoTemplate;
use crate::input::Input;
use crate::pod::{field, text};

/// All that the objects of one Gateway are made from, apart from the injector's own settings.
#[derive(Clone, PartialEq)]
pub struct Order {
    /// Its `metadata` and `spec`, whole, since a Go template may read any of them.
    pub gateway: Arc<Value>,
    pub role: Role,
    /// That of its class.
    pub controller: Text,
    /// Of the Deployment and the Service.
    pub name: Text,
    pub account: Text,
    /// The Gateway's own, then those of its ListenerSets.
    pub ports: Vec<Port>,
    /// The class's defaults, then the Gateway's own.
    pub parameters: Vec<Arc<Parameters>>,
    /// Whether a Gateway's own labels and annotations stand in for those of `infrastructure`.
    pub copies_metadata: bool,
    pub is_ambient: bool,
    /// Such as 134 for 1.34.
    pub kubernetes_version: u32,
}

#[derive(Clone, PartialEq)]
pub struct Port {
    pub name: Text,
    pub number: u16,
    pub protocol: Text,
}

/// The only kinds that are ever made for a Gateway, in the order to write them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    ServiceAccount,
    Deployment,
    Service,
    Autoscaler,
    DisruptionBudget,
}

impl Part {
    pub const ALL: [Self; 5] = [
        Self::ServiceAccount,
        Self::Deployment,
        Self::Service,
        Self::Autoscaler,
        Self::DisruptionBudget,
    ];

    /// Its `apiVersion` and `kind`.
    pub fn type_names(self) -> (&'static str, &'static str) {
        match self {
            Self::ServiceAccount => ("v1", "ServiceAccount"),
            Self::Deployment => ("apps/v1", "Deployment"),
            Self::Service => ("v1", "Service"),
            Self::Autoscaler => ("autoscaling/v2", "HorizontalPodAutoscaler"),
            Self::DisruptionBudget => ("policy/v1", "PodDisruptionBudget"),
        }
    }

    fn of(object: &Value) -> Option<Self> {
        let written = (text(&object["apiVersion"]), text(&object["kind"]));
        Self::ALL.into_iter().find(|part| part.type_names() == written)
    }
}

pub(crate) const TEMPLATES: [&str; 2] = ["kube-gateway", "waypoint"];

pub(crate) fn objects(input: &Input<'_>, order: &Order) -> Result<Vec<(Part, Value)>> {
    let (site, name) = (Site::new(input, order), TEMPLATES[usize::from(order.role.ends_tunnels())]);
    let made = match input.config.gateway_templates.get(name) {
        Some(source) => {
            from_template(source, input, &site).map_err(|message| Error::template(name, message))?
        }
        None => built_in::deployment::objects(input, &site),
    };
    let mut objects = Vec::new();
    for (part, object) in made {
        let Some(mut object) = parameters::apply(&order.parameters, part, object)? else {
            continue;
        };
        let labels = field(field(&mut object, "metadata"), "labels");
        *field(labels, label::GATEWAY_MANAGED) = order.controller.replace('/', "-").into();
        objects.push((part, object));
    }
    Ok(objects)
}

/// Whatever a template says, it makes only this Gateway's objects.
fn from_template(
    source: &str,
    input: &Input<'_>,
    site: &Site<'_>,
) -> std::result::Result<Vec<(Part, Value)>, String> {
    let check = |object: Value| {
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        let refusal = |reason| format!("it makes the {kind:.63} {name:.253}, {reason}");
        let part = Part::of(&object).ok_or_else(|| refusal("which is of no supported kind"))?;
        if object["metadata"]["namespace"] != site.namespace {
            return Err(refusal("outside the Gateway's namespace"));
        }
        let names = [site.order.name.as_str(), site.order.account.as_str()];
        if !names.contains(&name) && !name.starts_with(site.name) {
            return Err(refusal("which is not named after the Gateway"));
        }
        Ok((part, object))
    };
    let template = GoTemplate::compile(source.to_owned())?;
    template.render_for_gateway(input, site)?.into_iter().map(check).collect()
}
