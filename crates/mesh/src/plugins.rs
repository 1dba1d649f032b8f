//! Which WasmPlugins and TrafficExtensions a proxy runs, and in what order.

use std::cmp::Reverse;
use std::sync::Arc;

use mizzen_api::extensions::{ExtensionSpec, Layer, Mode, Module, Phase, Traffic};
use mizzen_api::{Age, Kind, Metadata, ObjectKey, ObjectRef};
use mizzen_collections::{Collection, Contest, Shared, Singleton, Text, text};

use crate::attachment::{Attached, Attachment, Subject};
use crate::{Builder, Config, Context, Objects, Settings};

/// Users' EnvoyFilters and dashboards know filters by these names.
const FILTER_PREFIX: &str = "extensions.istio.io/trafficextension/";
const WASM_PLUGIN_SUFFIX: &str = "~istio-translated-wasmplugin";

/// What listeners need of an extension. They do not change with a module's address or settings.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Plugin {
    /// That of its filter, and of the config that a proxy asks for.
    pub name: Text,
    pub origin: ObjectRef,
    pub phase: Phase,
    pub code: Code,
    priority: i32,
    age: Age,
    traffic: Vec<Traffic>,
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Code {
    Module(Layer),
    Script(Text),
    /// In place of a module that cannot be read. With no layer it is in both.
    Denial(Option<Layer>),
}

/// A module, with the object that asks for it.
#[derive(Debug, PartialEq)]
pub struct Loaded {
    pub origin: ObjectRef,
    /// What the proxy calls it in logs and statistics.
    pub name: Text,
    pub module: Module,
}

#[derive(Clone, Copy)]
pub struct Plugins {
    /// By [`Plugin::name`].
    pub modules: Collection<Text, Arc<Loaded>>,
    attached: Attached<Shared<Plugin>>,
    /// Without any, a proxy's search is not worth the reads that it would leave behind.
    are_in_use: Singleton<bool>,
    root_namespace: Singleton<Text>,
}

#[derive(Clone, Debug, PartialEq)]
struct Extension {
    attachment: Attachment,
    plugin: Shared<Plugin>,
    loaded: Option<Arc<Loaded>>,
}

impl Plugins {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        objects: Objects,
        config: Config,
    ) -> Self {
        let (of_plugins, of_extensions) = (objects.wasm_plugins, objects.traffic_extensions);
        let both = [
            builder.flat_map("Wasm plugins", of_plugins, Contest::default(), |_, key, object| {
                let renamed = key.sibling(&text!("{}{WASM_PLUGIN_SUFFIX}", key.name));
                let origin = key.of_kind(Kind::WasmPlugin);
                let extension = Extension::new(origin, &renamed, &object.metadata, &object.spec);
                Vec::from_iter(extension.map(|extension| (renamed, extension)))
            }),
            builder.map("traffic extensions", of_extensions, |_, key, object| {
                let origin = key.of_kind(Kind::TrafficExtension);
                Extension::new(origin, key, &object.metadata, &object.spec)
            }),
        ];
        let all = builder.join("extensions", both, Contest::default());
        let placed = builder.map("plugins", all, |_, _, extension: &Extension| {
            Some((extension.attachment.clone(), extension.plugin.clone()))
        });
        let any = builder.distinct("any plugin", placed, |_, _| [()]);
        let names = ["plugins by selector", "plugins by target"];
        Self {
            modules: builder.flat_map("modules", all, Contest::default(), |_, _, it| {
                Vec::from_iter(it.loaded.clone().map(|loaded| (it.plugin.name.clone(), loaded)))
            }),
            attached: Attached::declare(builder, settings, config, names, placed),
            are_in_use: builder
                .singleton("plugins in use", move |context| context.get(any, &()).is_some()),
            root_namespace: config.root_namespace,
        }
    }

    /// In the order in which they run. Among equals, the proxy's namespace comes before the root
    /// namespace and that before the service's, and then the oldest is first.
    pub fn of<'a>(&self, context: &Context<'a>, subject: Subject<'_>) -> Vec<&'a Shared<Plugin>> {
        let of_service = subject.service.map(|service| &service.namespace);
        let scopes = [Some(subject.namespace), Some(context.one(self.root_namespace)), of_service];
        let mut found = Vec::new();
        for (position, scope) in scopes.iter().enumerate() {
            let new = scope.filter(|_| !scopes[..position].contains(scope));
            found.extend(new.into_iter().flat_map(|scope| self.within(context, subject, scope)));
        }
        found.sort_by_key(|plugin| (plugin.phase, Reverse(plugin.priority)));
        found
    }

    /// Those of one namespace, the oldest first.
    pub fn within<'a>(
        &self,
        context: &Context<'a>,
        subject: Subject<'_>,
        scope: &Text,
    ) -> Vec<&'a Shared<Plugin>> {
        if !context.one(self.are_in_use) {
            return Vec::new();
        }
        let mut found = self.attached.to(context, subject, scope);
        found.sort_by(|left, right| left.age.cmp(&right.age));
        found
    }
}

impl Plugin {
    pub fn is_in(&self, layer: Layer) -> bool {
        match self.code {
            Code::Module(own) => own == layer,
            Code::Script(_) => layer == Layer::Http,
            Code::Denial(own) => own.is_none_or(|own| own == layer),
        }
    }

    /// With no port, whether it takes any traffic in this mode.
    pub fn takes(&self, mode: Mode, port: Option<u16>) -> bool {
        let takes =
            |it: &Traffic| it.takes_mode(mode) && port.is_none_or(|port| it.takes_port(port));
        self.traffic.is_empty() || self.traffic.iter().any(takes)
    }
}

impl Extension {
    fn new(
        origin: ObjectRef,
        key: &ObjectKey,
        metadata: &Metadata,
        spec: &ExtensionSpec,
    ) -> Option<Self> {
        let name = text!("{}.{}", key.namespace, key.name);
        let plugin = Plugin {
            name: text!("{FILTER_PREFIX}{name}"),
            origin: origin.clone(),
            phase: spec.phase,
            code: match (&spec.wasm, spec.denial) {
                (Some(module), _) => Code::Module(module.layer),
                (_, Some(denial)) => Code::Denial(denial.layer),
                _ => Code::Script(spec.lua.as_ref()?.inline_code.clone()),
            },
            priority: spec.priority.unwrap_or(i32::MIN),
            age: metadata.age().renamed(&key.name),
            traffic: spec.traffic.clone(),
        };
        let is_in_doubt = spec.denial.is_some_and(|denial| denial.is_scope_in_doubt);
        Some(Self {
            attachment: Attachment::new(key, &spec.selector, &spec.target_refs, is_in_doubt),
            plugin: Shared::new(plugin),
            loaded: spec.wasm.clone().map(|module| Arc::new(Loaded { origin, name, module })),
        })
    }
}
