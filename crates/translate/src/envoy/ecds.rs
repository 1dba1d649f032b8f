//! The configs that listeners name and proxies then ask for: those of Wasm modules, and those that
//! EnvoyFilters add.
//!
//! A module's config has an open form, which may be shown, and one with its pull secret. The second
//! is built, and its Secret read, only once it has been granted to a stream.

mod module;
mod references;

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_api::{Diagnostic, Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Collection, Input, Text};
use mizzen_mesh::attachment::Subject;
use mizzen_mesh::plugins::Loaded;
use mizzen_mesh::proxies::{Proxy, ProxyId};
use mizzen_mesh::registry::Service;
use mizzen_mesh::{Builder, Context, Mesh};
use mizzen_wire::{ProxySecrets, Resource, ResourceSet};

pub use self::module::PULL_SECRET_VARIABLE;
pub use self::references::named_by;
use super::sds::RequestId;

#[derive(Clone, Debug, PartialEq)]
pub struct ExtensionRequest {
    pub proxy: ProxyId,
    /// Whether the stream's credential is one of the proxy's namespace.
    pub is_verified: bool,
    pub names: Vec<Text>,
}

#[derive(Clone, Copy)]
pub struct Ecds {
    pub requests: Input<RequestId, Arc<ExtensionRequest>>,
    /// None is ever withheld. Envoy would take the config from a listener that is still draining,
    /// which would then fail its requests.
    pub answers: Collection<RequestId, Arc<ProxySecrets>>,
    /// The pull secrets that have been granted.
    pub(crate) wanted: Collection<ObjectRef, ()>,
    catalog: Catalog,
}

#[derive(Clone, Copy)]
struct Catalog {
    mesh: Mesh,
    open: Collection<Text, Resource>,
    patched: Collection<ProxyId, ResourceSet>,
}

#[derive(Clone, Debug, PartialEq)]
enum Grant {
    Open(Resource),
    WithSecret(Text),
}

impl Ecds {
    /// `patched` is what EnvoyFilters add.
    pub(super) fn declare(
        builder: &mut Builder,
        mesh: Mesh,
        patched: Collection<ProxyId, ResourceSet>,
    ) -> Self {
        let modules = mesh.plugins.modules;
        let open = builder
            .map("module configs", modules, |_, name, it| Some(module::encode(name, it, "")));
        let (catalog, requests) =
            (Catalog { mesh, open, patched }, builder.input("extension requests"));
        let grants = builder.map(
            "extension grants",
            requests.collection(),
            move |context, _, request: &Arc<ExtensionRequest>| {
                let grants = request.names.iter().map(|name| catalog.grant(context, request, name));
                Some(Vec::from_iter(grants.flatten()))
            },
        );
        let pulling = builder.distinct("pulling modules", grants, |_, grants| {
            Vec::from_iter(grants.iter().filter_map(|grant| match grant {
                Grant::WithSecret(name) => Some(name.clone()),
                Grant::Open(_) => None,
            }))
        });
        let secrets = builder.map("pull secrets", pulling, move |context, name, ()| {
            pull_secret(context.get(modules, name)?)
        });
        // Absent while the Secret is pending: without it the agent would fail the download.
        let closed = builder.map("configs with secrets", secrets, move |context, name, secret| {
            let loaded = context.get(modules, name)?;
            let credential = mesh.secrets.pull_credential_in(context, secret)?;
            let credential = credential.inspect_err(|flaw| {
                let message =
                    format!("the module is pulled without Secret {secret}: {}", flaw.message());
                let parent = if loaded.origin.kind == Kind::WasmPlugin { "" } else { ".wasm" };
                let field = format!("spec{parent}.imagePullSecret");
                context.report(Diagnostic::warning(loaded.origin.clone(), field, message));
            });
            let credential = credential.map(|entry| String::from_utf8_lossy(entry.expose()));
            Some(module::encode(name, loaded, &credential.unwrap_or_default()))
        });
        let answers = builder.map("extension answers", grants, move |context, _, grants| {
            let granted = grants.iter().filter_map(|grant| match grant {
                Grant::Open(config) => Some(config.clone()),
                Grant::WithSecret(name) => context.get(closed, name).cloned(),
            });
            Some(Arc::new(ProxySecrets { granted: granted.collect(), withheld: Vec::new() }))
        });
        let wanted =
            builder.distinct("pull secrets to read", secrets, |_, key| [key.of_kind(Kind::Secret)]);
        Self { requests, answers, wanted, catalog }
    }

    /// The configs that these listeners of a proxy name, without their pull secrets.
    pub fn shown<'a>(
        &self,
        view: &Context<'a>,
        proxy: ProxyId,
        listeners: &[&Resource],
    ) -> Vec<&'a Resource> {
        let Catalog { open, patched, .. } = self.catalog;
        // Most meshes have none, and decoding their listeners would be all the work.
        if view.get(patched, &proxy).is_none() && view.all(open).is_empty() {
            return Vec::new();
        }
        let names = BTreeSet::from_iter(listeners.iter().flat_map(|it| named_by(&it.body())));
        names.into_iter().filter_map(|name| self.catalog.find(view, proxy, &name.into())).collect()
    }
}

impl Catalog {
    fn grant(&self, context: &Context<'_>, asked: &ExtensionRequest, name: &Text) -> Option<Grant> {
        let config = self.find(context, asked.proxy, name)?;
        let is_entitled = asked.is_verified && self.pulls(context, asked.proxy, name).is_some();
        Some(if is_entitled {
            Grant::WithSecret(name.clone())
        } else {
            Grant::Open(config.clone())
        })
    }

    /// A module need not select the proxy: a listener that is draining may still run it.
    fn find<'a>(&self, context: &Context<'a>, id: ProxyId, name: &Text) -> Option<&'a Resource> {
        let of_module = || {
            let proxy = context.get(self.mesh.proxies.all, &id)?;
            let namespace = &context.get(self.mesh.plugins.modules, name)?.origin.key.namespace;
            let is_near = *namespace == proxy.namespace
                || namespace == context.one(self.mesh.config.root_namespace)
                || self.served(context, id, proxy).any(|service| service.namespace == *namespace);
            context.get(self.open, name).filter(|_| is_near)
        };
        of_module().or_else(|| context.get(self.patched, &id)?.get(name))
    }

    /// Present if the module has a pull secret and is attached to the proxy.
    fn pulls(&self, context: &Context<'_>, id: ProxyId, name: &Text) -> Option<()> {
        let secret = pull_secret(context.get(self.mesh.plugins.modules, name)?)?;
        let proxy = context.get(self.mesh.proxies.all, &id)?;
        let near = self.served(context, id, proxy).filter(|it| it.namespace == secret.namespace);
        let subjects = [None].into_iter().chain(near.map(Some)).map(|it| Subject::of(proxy, it));
        let mut attached = subjects.flat_map(|subject| self.mesh.plugins.of(context, subject));
        attached.any(|plugin| plugin.name == *name).then_some(())
    }

    /// The services that a waypoint stands before.
    fn served<'a>(
        &self,
        context: &Context<'a>,
        id: ProxyId,
        proxy: &Proxy,
    ) -> impl Iterator<Item = &'a Service> + use<'a> {
        let duties = self.mesh.duties;
        let post = proxy.traits.is_waypoint().then(|| context.get(duties.posts, &id)).flatten();
        let services = post.and_then(|post| context.get(duties.services, post));
        services.into_iter().flat_map(|all| all.iter()).map(|service| &**service)
    }
}

fn pull_secret(Loaded { origin, module, .. }: &Loaded) -> Option<ObjectKey> {
    (!module.image_pull_secret.is_empty()).then(|| origin.key.sibling(&module.image_pull_secret))
}
