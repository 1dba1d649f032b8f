//! The injector, and how it keeps up with the sources.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use mizzen_api::names::label;
use mizzen_api::{Installation, Kind, Object, Record, Update};
use mizzen_collections::Text;
use parking_lot::RwLock;
use serde_json::{Value, json};

use crate::config::{Config, Policy};
use crate::decision::{self, Skip};
use crate::deployment::{self, Order, Part};
use crate::error::Result;
use crate::input::{Input, Owner};
use crate::mesh_settings::MeshSettings;
use crate::pod::{Pod, text};
use crate::submitted::Submitted;
use crate::surroundings::{Report, Surroundings};
use crate::{assemble, built_in, overrides, patch, path};

/// The user and the group of Istio's images.
pub(crate) const PROXY_ID: u32 = 1337;

fn or_proxy_id(reserved: Option<u32>) -> u32 {
    reserved.filter(|&id| id != 0).unwrap_or(PROXY_ID)
}

/// What is fixed for the life of the process.
#[derive(Clone, Debug)]
pub struct Options {
    pub installation: Installation,
    pub domain_suffix: Text,
    /// With none, the nodes' versions decide.
    pub native_sidecars: Option<bool>,
    pub is_on_openshift: bool,
    /// Passed on to proxies.
    pub compliance_policy: String,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            installation: Installation::default(),
            domain_suffix: "cluster.local".into(),
            native_sidecars: None,
            is_on_openshift: false,
            compliance_policy: String::new(),
        }
    }
}

pub struct Injector {
    options: Options,
    /// Never held while a template runs, so an update does not wait for one.
    state: RwLock<State>,
}

struct State {
    /// An error while the ConfigMap has never been readable. A guess could be the wrong image.
    config: Result<Arc<Config>>,
    has_config_map: bool,
    has_had_config_map: bool,
    /// Whether files stand in for the ConfigMap.
    is_mounted: bool,
    mesh: Arc<MeshSettings>,
    surroundings: Surroundings,
}

pub enum Outcome<T> {
    Injected(T),
    Skipped(Skip),
}

impl Injector {
    pub fn new(options: Options) -> Self {
        let state = State {
            config: Config::read("", "", &options).map(Arc::new),
            has_config_map: false,
            has_had_config_map: false,
            is_mounted: false,
            mesh: Arc::new(MeshSettings::read(None).0),
            surroundings: Surroundings::new(),
        };
        Self { options, state: RwLock::new(state) }
    }

    /// Takes in what a source reports. Gives the problems with any settings in it.
    pub fn apply(&self, update: &Update) -> Vec<String> {
        if Surroundings::are_changed_by(update) {
            self.state.write().surroundings.apply(update);
        }
        let Some(Report { kind, records, is_whole, .. }) = Report::of(update) else {
            return Vec::new();
        };
        let key = match kind {
            Kind::MeshConfig => self.options.installation.mesh_config_key(),
            Kind::InjectorConfig => self.options.installation.injector_config_key(),
            _ => return Vec::new(),
        };
        let record = records.iter().find(|record| record.name.key == key);
        let problems = match kind {
            _ if record.is_none() && !is_whole => Vec::new(),
            Kind::MeshConfig => self.set_mesh(record),
            _ => self.set_config(record),
        };
        problems.iter().map(|problem| format!("{}: {problem}", key.of_kind(kind))).collect()
    }

    fn set_mesh(&self, record: Option<&Record>) -> Vec<String> {
        let (mesh, problems) = MeshSettings::read(match record.and_then(|it| it.object.as_ref()) {
            Some(Object::MeshConfig(map)) => Some(map),
            _ => None,
        });
        self.state.write().mesh = Arc::new(mesh);
        problems
    }

    fn set_config(&self, record: Option<&Record>) -> Vec<String> {
        let map = match record.and_then(|record| record.object.as_ref()) {
            Some(Object::InjectorConfig(map)) => Some(&map.data),
            _ => None,
        };
        let is_unreadable = record.is_some_and(|record| record.unreadable);
        let texts = map.map(|data| (data.config.as_str(), data.values.as_str()));
        self.configure(texts, is_unreadable, false)
    }

    /// Takes the texts of `config` and `values` from files, and from then on ignores the ConfigMap.
    /// With none, the files cannot be read. Gives the problems with them.
    pub fn mount(&self, texts: Option<(&str, &str)>) -> Vec<String> {
        self.configure(texts, texts.is_none(), true)
    }

    fn configure(
        &self,
        texts: Option<(&str, &str)>,
        is_unreadable: bool,
        is_mounted: bool,
    ) -> Vec<String> {
        let read = match texts {
            Some((config, values)) => Config::read(config, values, &self.options),
            None if is_unreadable => Err(crate::Error::Config("it cannot be read".into())),
            None => Config::read("", "", &self.options),
        };
        let mut state = self.state.write();
        if state.is_mounted && !is_mounted {
            return Vec::new();
        }
        let is_same_source = std::mem::replace(&mut state.is_mounted, is_mounted) == is_mounted;
        let last_good =
            state.config.clone().ok().filter(|_| state.has_config_map && is_same_source);
        state.has_config_map = texts.is_some() || is_unreadable;
        state.has_had_config_map |= state.has_config_map;
        match (read, last_good) {
            (Ok(mut config), last_good) => {
                let problems = config.broken_templates().map(ToString::to_string).collect();
                if let Some(last_good) = last_good {
                    config.keep_good_templates(&last_good);
                }
                state.config = Ok(Arc::new(config));
                problems
            }
            (Err(error), Some(_)) => vec![format!("{error}; the last good version stays in force")],
            (Err(error), None) => {
                state.config = Err(error.clone());
                vec![format!("{error}; pods are refused until it is mended")]
            }
        }
    }

    /// Whether an injection may take milliseconds, and so should not hold up other work.
    pub fn has_go_templates(&self) -> bool {
        self.state.read().config.as_ref().is_ok_and(|config| !config.templates.is_empty())
    }

    /// The text of each template in force.
    pub fn templates(&self) -> BTreeMap<String, String> {
        let own = built_in::TEMPLATES.map(|(name, _)| (name.to_owned(), "# built in".to_owned()));
        let config = self.state.read().config.clone();
        let written = config.iter().flat_map(|config| &config.templates).map(|(name, template)| {
            let source = template.as_ref().map(|template| template.source.clone());
            (name.clone(), source.unwrap_or_else(|error| format!("# {error}")))
        });
        own.into_iter().chain(written).collect()
    }

    /// The JSON Patch for a pod that is being created in `namespace`, unless it is to get no sidecar.
    /// `path` is the one that the webhook was called at.
    pub fn patch(&self, pod: Submitted, namespace: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let pod = pod.into_pod()?;
        let own = Some(text(&pod.metadata()["namespace"])).filter(|own| !own.is_empty());
        let owner = Owner::of_pod(&pod, own.unwrap_or(namespace));
        Ok(match self.inject(&pod, owner, None, path::variables(path))? {
            Outcome::Injected(injected) => Some(patch::between(&pod.0, &injected.0)),
            Outcome::Skipped(_) => None,
        })
    }

    /// The objects that run a Gateway. This may take milliseconds.
    pub fn deployment(&self, order: &Order) -> Result<Vec<(Part, Value)>> {
        let (options, metadata) = (&self.options, &order.gateway["metadata"]);
        let namespace = Text::from(text(&metadata["namespace"]));
        // As in istiod, a ProxyConfig sees only this label, and no annotation.
        let labels = json!({ label::GATEWAY_NAME: metadata["name"] });
        let selected = Pod(json!({ "metadata": { "labels": labels } }));
        let state = self.state.read();
        // The defaults would replace the pods of every gateway, perhaps with an image out of reach.
        if state.has_had_config_map && !state.has_config_map {
            return Err(crate::Error::Config("it has been deleted".into()));
        }
        let (config, mesh) = (state.config.clone()?, state.mesh.clone());
        let layers = state.surroundings.proxy_configs(&selected, &namespace, &mesh);
        let [user, group] = state.surroundings.local.reserved_ids(&namespace).map(or_proxy_id);
        drop(state);

        let input = Input {
            pod: &Pod(json!({ "metadata": metadata })),
            owner: Owner {
                api_version: "apps/v1",
                kind: "Deployment",
                name: &order.name,
                namespace: &namespace,
            },
            config: &config,
            mesh: &mesh,
            proxy: &*layers.over(&mesh.proxy, &selected)?,
            cluster: &options.installation.cluster,
            revision: options.installation.revision.as_deref().unwrap_or("default"),
            native_by_default: options.native_sidecars != Some(false),
            user,
            group,
            compliance_policy: &options.compliance_policy,
        };
        deployment::objects(&input, order)
    }

    pub(crate) fn inject(
        &self,
        pod: &Pod,
        owner: Owner<'_>,
        policy: Option<Policy>,
        variables: BTreeMap<String, String>,
    ) -> Result<Outcome<Pod>> {
        let cluster = variables.get(path::CLUSTER).filter(|id| !id.is_empty());
        let cluster = cluster.map(|id| Text::from(id.as_str()));
        self.with_input(pod, owner, policy, cluster, |input| assemble::inject(input, variables))
    }

    /// The image of the sidecar that a pod would get if the webhook were called. No template runs.
    pub fn foresee(&self, pod: Value, namespace: &str) -> Result<Outcome<String>> {
        let pod = Pod::new(pod)?;
        self.with_input(&pod, Owner::of_pod(&pod, namespace), None, None, |input| Ok(input.image()))
    }

    /// `cluster` is the one that the webhook's path names.
    fn with_input<T>(
        &self,
        pod: &Pod,
        owner: Owner<'_>,
        policy: Option<Policy>,
        cluster: Option<Text>,
        finish: impl FnOnce(&Input<'_>) -> Result<T>,
    ) -> Result<Outcome<T>> {
        let options = &self.options;
        let namespace =
            Text::from(if owner.namespace.is_empty() { "default" } else { owner.namespace });
        let state = self.state.read();
        let (config, mesh) = (state.config.clone()?, state.mesh.clone());
        if let Some(skip) =
            decision::skip(pod, &namespace, &config, policy.unwrap_or(config.policy))
        {
            return Ok(Outcome::Skipped(skip));
        }
        let around = &state.surroundings;
        let layers = around.proxy_configs(pod, &namespace, &mesh);
        let site = match cluster.filter(|id| *id != options.installation.cluster) {
            Some(id) => around.remote.get(&id),
            None => Some(&around.local),
        };
        // Any kubelet runs the other kind, so that suits a cluster of which nothing is known.
        let native_by_default = options.native_sidecars.unwrap_or_else(|| {
            site.is_some_and(|site| site.runs_native_sidecars(text(&pod.spec()["nodeName"])))
        });
        let ids = site.filter(|_| options.is_on_openshift).map(|it| it.reserved_ids(&namespace));
        drop(state);

        let [user, group] = ids.unwrap_or_default().map(or_proxy_id);
        let proxy = layers.over(&mesh.proxy, pod)?;
        let pod = match options.is_on_openshift {
            true => overrides::without_assigned_user(pod),
            false => Cow::Borrowed(pod),
        };
        let input = Input {
            pod: &pod,
            owner,
            config: &config,
            mesh: &mesh,
            proxy: &proxy,
            cluster: &options.installation.cluster,
            revision: options.installation.revision.as_deref().unwrap_or("default"),
            native_by_default,
            user,
            group,
            compliance_policy: &options.compliance_policy,
        };
        finish(&input).map(Outcome::Injected)
    }
}
