//! What the injector's ConfigMap says.

use std::collections::BTreeMap;
use std::sync::Arc;

use mizzen_api::names::annotation::INJECTION_TEMPLATES;
use mizzen_api::{LabelSelector, yaml};
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::go_template::GoTemplate;
use crate::input::Input;
use crate::pod::Pod;
use crate::values::{self, Values};
use crate::{Options, built_in, deployment};

/// Istio's chart keeps this here too, for a class of Gateway that Mizzen lacks.
const UNUSED_TEMPLATE: &str = "agentgateway";
const MOST_TEMPLATES_A_POD: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Policy {
    Enabled,
    Disabled,
    /// Any other word. Not even a pod that asks is injected.
    Off,
}

pub(crate) struct Config {
    pub policy: Policy,
    pub never_inject: Vec<LabelSelector>,
    pub always_inject: Vec<LabelSelector>,
    pub injected_annotations: BTreeMap<String, String>,
    pub values: Values,
    /// All of them, as Go templates see them.
    pub template_values: Value,
    pub templates: BTreeMap<String, Result<Arc<GoTemplate>>>,
    /// Their text. They seldom run, so they are not kept compiled.
    pub gateway_templates: BTreeMap<String, String>,
    default_templates: Vec<String>,
    aliases: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    policy: Option<Value>,
    default_templates: Vec<String>,
    templates: BTreeMap<String, String>,
    aliases: BTreeMap<String, Vec<String>>,
    never_inject_selector: Vec<LabelSelector>,
    always_inject_selector: Vec<LabelSelector>,
    injected_annotations: BTreeMap<String, String>,
}

impl Config {
    pub(crate) fn read(config: &str, values: &str, options: &Options) -> Result<Self> {
        let within = |key: &str, message: String| Error::Config(format!("data.{key}: {message}"));
        let map = |key, parsed: std::result::Result<Value, yaml::SyntaxError>| match parsed {
            Ok(Value::Null) => Ok(Value::Object(Default::default())),
            Ok(value) if value.is_object() => Ok(value),
            Ok(_) => Err(within(key, "expected a map".into())),
            Err(error) => Err(within(key, error.to_string())),
        };
        let mut written: Written =
            serde_path_to_error::deserialize(map("config", yaml::parse(config))?)
                .map_err(|error| within("config", error.to_string()))?;
        let written_values = map("values", yaml::parse_keeping_nulls(values))?;
        let completed = values::with_defaults(&written_values, options);

        written.templates.remove(UNUSED_TEMPLATE);
        let take = |name| written.templates.remove_entry(name);
        let gateway_templates = deployment::TEMPLATES.into_iter().filter_map(take).collect();
        // An empty selector selects nothing here.
        for selectors in [&mut written.never_inject_selector, &mut written.always_inject_selector] {
            selectors.retain(|selector| *selector != LabelSelector::default());
        }
        if written.default_templates.is_empty() {
            written.default_templates.push("sidecar".into());
        }
        // Istio's chart writes its own defaults beside its templates, so a gap there is meant.
        let is_istios = written.templates.contains_key("sidecar")
            && !written_values["global"]["proxy"]["clusterDomain"].is_null();
        let compile = |(name, source): (String, String)| {
            let compiled = GoTemplate::compile(source).map(Arc::new);
            let compiled = compiled.map_err(|message| Error::template(&name, message));
            (name, compiled)
        };
        Ok(Self {
            policy: match written.policy.as_ref().map(Value::as_str) {
                None | Some(Some("enabled")) => Policy::Enabled,
                Some(Some("disabled")) => Policy::Disabled,
                Some(_) => Policy::Off,
            },
            never_inject: written.never_inject_selector,
            always_inject: written.always_inject_selector,
            injected_annotations: written.injected_annotations,
            values: Values::read(completed.clone()).map_err(|message| within("values", message))?,
            template_values: if is_istios { written_values } else { completed },
            templates: written.templates.into_iter().map(compile).collect(),
            gateway_templates,
            default_templates: written.default_templates,
            aliases: written.aliases,
        })
    }

    pub(crate) fn broken_templates(&self) -> impl Iterator<Item = &Error> {
        self.templates.values().filter_map(|template| template.as_ref().err())
    }

    /// Puts the earlier version in place of each template that an edit broke.
    pub(crate) fn keep_good_templates(&mut self, earlier: &Self) {
        for (name, template) in self.templates.iter_mut().filter(|(_, new)| new.is_err()) {
            if let Some(Ok(good)) = earlier.templates.get(name) {
                *template = Ok(good.clone());
            }
        }
    }

    pub(crate) fn templates_for<'a>(&'a self, pod: &'a Pod) -> Result<Vec<&'a str>> {
        let asked: Vec<&str> = match pod.annotation(INJECTION_TEMPLATES) {
            Some(list) => list.split(',').map(str::trim).collect(),
            None => self.default_templates.iter().map(String::as_str).collect(),
        };
        if asked.len() > MOST_TEMPLATES_A_POD {
            let message = format!("it names more than {MOST_TEMPLATES_A_POD} templates");
            return Err(Error::annotation(INJECTION_TEMPLATES, message));
        }
        let resolve = |name: &'a str| match self.aliases.get(name) {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => vec![name],
        };
        Ok(asked.into_iter().flat_map(resolve).collect())
    }

    /// A partial pod.
    pub(crate) fn render(&self, name: &str, input: &Input<'_>) -> Result<Value> {
        if let Some(template) = self.templates.get(name) {
            let rendered = template.as_ref().map_err(Error::clone)?.render(input);
            return rendered.map_err(|message| Error::template(name, message));
        }
        match built_in::TEMPLATES.iter().find(|(known, _)| *known == name) {
            Some((_, template)) => Ok(template(input)),
            None => {
                let mut known = Vec::from_iter(self.templates.keys().map(String::as_str));
                known.extend(built_in::TEMPLATES.map(|(name, _)| name));
                known.sort_unstable();
                known.dedup();
                let message = format!("there is no such template, only {}", known.join(", "));
                Err(Error::template(&format!("{name:.63}"), message))
            }
        }
    }
}

/// A sentence for each thing in the ConfigMap's `config` and `values` that cannot be honoured.
pub fn unsupported(config: &str, values: &str) -> Vec<String> {
    match Config::read(config, values, &Options::default()) {
        Ok(config) => {
            let of_gateways = config.gateway_templates.iter().filter_map(|(name, source)| {
                Some(Error::template(name, GoTemplate::compile(source.clone()).err()?))
            });
            config.broken_templates().cloned().chain(of_gateways).map(|it| it.to_string()).collect()
        }
        Err(error) => vec![error.to_string()],
    }
}
