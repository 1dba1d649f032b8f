//! The filters of WasmPlugins and TrafficExtensions, and their places among the security filters.

use mizzen_api::extensions::{Layer, Mode, Phase};
use mizzen_api::{Diagnostic, Proxies};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::attachment::Subject;
use mizzen_mesh::plugins::{Code, Plugin};
use mizzen_mesh::proxies::Proxy;
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::envoy::config::core::v3::{DataSource, ExtensionConfigSource, data_source};
use mizzen_wire::envoy::config::listener::v3::{Filter, filter};
use mizzen_wire::envoy::extensions::filters::http::lua::v3::Lua;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpFilter, http_filter,
};
use mizzen_wire::envoy::extensions::filters::{http, network};
use prost::Name;

use super::security::Stages;
use super::values::awaited_source;

/// Plugins for one side of a proxy's traffic, in the order in which they run. Having none costs
/// nothing, so it can be in the key of every resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Plugins(Option<Shared<(Mode, Vec<Shared<Plugin>>)>>);

/// A filter of either layer.
pub(super) trait Pluggable: Clone {
    const LAYER: Layer;

    fn running(plugin: &Plugin) -> Self;
}

impl Plugins {
    pub(super) fn of(context: &Context<'_>, mesh: &Mesh, subject: Subject<'_>, mode: Mode) -> Self {
        let all = mesh.plugins.of(context, subject).into_iter();
        Self::new(mode, all.filter(|plugin| plugin.takes(mode, None)))
    }

    fn new<'a>(mode: Mode, plugins: impl Iterator<Item = &'a Shared<Plugin>>) -> Self {
        let plugins = Vec::from_iter(plugins.cloned());
        Self((!plugins.is_empty()).then(|| Shared::new((mode, plugins))))
    }

    fn retaining(&self, keeps: impl Fn(Mode, &Plugin) -> bool) -> Self {
        let Some((mode, all)) = self.0.as_deref() else { return Self::default() };
        Self::new(*mode, all.iter().filter(|plugin| keeps(*mode, plugin)))
    }

    pub(super) fn on_port(&self, port: u16) -> Self {
        self.retaining(|mode, plugin| plugin.takes(mode, Some(port)))
    }

    pub(super) fn in_layer(&self, layer: Layer) -> Self {
        self.retaining(|_, plugin| plugin.is_in(layer))
    }

    /// Those that run before some security filter, and the rest.
    pub(super) fn split(&self) -> [Self; 2] {
        [true, false].map(|early| self.retaining(|_, it| (it.phase < Phase::Stats) == early))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Plugin> {
        self.0.iter().flat_map(|all| &all.1).map(|plugin| &**plugin)
    }

    /// Those of the filter's layer, for a chain that enforces no policy.
    pub(super) fn filters<F: Pluggable>(&self) -> Vec<F> {
        self.around(&Stages::default())
    }

    /// The security filters, with those of their layer before, among and after them.
    pub(super) fn around<F: Pluggable>(&self, stages: &Stages<F>) -> Vec<F> {
        let of_phase = |phase| {
            let own = self.iter().filter(move |it| it.phase == phase && it.is_in(F::LAYER));
            own.map(F::running)
        };
        let mut filters = stages.external.clone();
        filters.extend(of_phase(Phase::Authn));
        filters.extend_from_slice(&stages.tokens);
        filters.extend(of_phase(Phase::Authz));
        filters.extend_from_slice(&stages.local);
        filters.extend(of_phase(Phase::Stats).chain(of_phase(Phase::Unspecified)));
        filters
    }
}

/// Before a dynamically resolved host, istiod also puts the network plugins of the host's namespace.
/// It never answers for their config, so the listener never starts.
pub(super) fn report_foreign(context: &Context<'_>, mesh: &Mesh, proxy: &Proxy, theirs: &Text) {
    if *theirs == proxy.namespace || theirs == context.one(mesh.config.root_namespace) {
        return;
    }
    let foreign = mesh.plugins.within(context, Subject::of(proxy, None), theirs).into_iter();
    for plugin in foreign.filter(|it| it.is_in(Layer::Network) && it.takes(Mode::Client, None)) {
        let message = "it does not run for other namespaces' clients of this namespace's \
                       DYNAMIC_DNS hosts, where istiod names it and never sends it";
        let departure = Diagnostic::departure(plugin.origin.clone(), "", message);
        context.report(departure.only_for(Proxies::Envoy));
    }
}

impl Pluggable for HttpFilter {
    const LAYER: Layer = Layer::Http;

    fn running(plugin: &Plugin) -> Self {
        if let Code::Denial(_) = plugin.code {
            return super::filters::denying_requests(&plugin.name);
        }
        if let Code::Script(code) = &plugin.code {
            let specifier = Some(data_source::Specifier::InlineString(code.into()));
            let default_source_code = Some(DataSource { specifier, ..Default::default() });
            let script = Lua { default_source_code, ..Default::default() };
            return super::filters::http(&plugin.name, &script);
        }
        let source = discovered::<http::wasm::v3::Wasm, http::rbac::v3::Rbac>();
        Self {
            name: plugin.name.to_string(),
            config_type: Some(http_filter::ConfigType::ConfigDiscovery(source)),
            ..Default::default()
        }
    }
}

impl Pluggable for Filter {
    const LAYER: Layer = Layer::Network;

    fn running(plugin: &Plugin) -> Self {
        if let Code::Denial(_) = plugin.code {
            return super::filters::denying_connections(&plugin.name);
        }
        let source = discovered::<network::wasm::v3::Wasm, network::rbac::v3::Rbac>();
        let config_type = Some(filter::ConfigType::ConfigDiscovery(source));
        Self { name: plugin.name.to_string(), config_type }
    }
}

/// For a module that it cannot fetch, the agent hands Envoy a filter that allows or denies all.
fn discovered<Module: Name, StandIn: Name>() -> ExtensionConfigSource {
    ExtensionConfigSource {
        config_source: Some(awaited_source()),
        type_urls: vec![Module::type_url(), StandIn::type_url()],
        ..Default::default()
    }
}
