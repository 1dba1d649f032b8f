//! An object as it is named on the command line.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use mizzen_api::{Installation, Kind, KindInfo, ObjectRef};

/// As kubectl has them.
const SHORT_NAMES: [(&str, Kind); 12] = [
    ("ap", Kind::AuthorizationPolicy),
    ("cm", Kind::ConfigMap),
    ("dr", Kind::DestinationRule),
    ("gtw", Kind::Gateway),
    ("gw", Kind::IstioGateway),
    ("ns", Kind::Namespace),
    ("pa", Kind::PeerAuthentication),
    ("ra", Kind::RequestAuthentication),
    ("se", Kind::ServiceEntry),
    ("svc", Kind::Service),
    ("vs", Kind::VirtualService),
    ("we", Kind::WorkloadEntry),
];

/// `KIND/NAMESPACE/NAME`, or `KIND/NAME` for a kind that has no namespace.
#[derive(Clone, Debug)]
pub(crate) struct ObjectName {
    written: String,
    /// Two kinds are called Gateway.
    kinds: Vec<Kind>,
    namespace: String,
    name: String,
}

impl FromStr for ObjectName {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let parts = Vec::from_iter(written.split('/'));
        let (word, namespace, name) = match parts[..] {
            _ if parts.contains(&"") => bail!("expected KIND/NAMESPACE/NAME"),
            [word, name] => (word, "", name),
            [word, namespace, name] => (word, namespace, name),
            _ => bail!("expected KIND/NAMESPACE/NAME"),
        };
        let mut kinds = Vec::from(Kind::ALL);
        kinds.retain(|&kind| is_called(kind, &word.to_ascii_lowercase()));
        let Some(KindInfo { name: kind, namespaced, .. }) = kinds.first().map(|it| it.info())
        else {
            bail!("Mizzen reads no kind that is called {word:?}");
        };
        let shape = if *namespaced { "NAMESPACE/NAME" } else { "NAME" };
        ensure!(*namespaced != namespace.is_empty(), "expected {kind}/{shape}");
        Ok(Self { written: written.into(), kinds, namespace: namespace.into(), name: name.into() })
    }
}

fn is_called(kind: Kind, word: &str) -> bool {
    let (info, (name, group)) = (kind.info(), word.split_once('.').unwrap_or((word, "")));
    let is_named = name.eq_ignore_ascii_case(info.name)
        || name == info.plural
        || SHORT_NAMES.contains(&(name, kind));
    // Which ConfigMaps these are depends on the installation.
    let is_special = matches!(kind, Kind::MeshConfig | Kind::InjectorConfig);
    is_named && !is_special && (group.is_empty() || group == info.group)
}

impl ObjectName {
    /// Each object that it may stand for.
    pub(crate) fn candidates(&self, installation: &Installation) -> Vec<ObjectRef> {
        let (own, shared) = (installation.mesh_config_key(), installation.shared_mesh_config_key());
        let key = installation.key(self.namespace.as_str().into(), self.name.as_str().into());
        let resolve = |&kind| match kind {
            Kind::ConfigMap if key == own || shared.as_ref() == Some(&key) => Kind::MeshConfig,
            Kind::ConfigMap if key == installation.injector_config_key() => Kind::InjectorConfig,
            other => other,
        };
        self.kinds.iter().map(resolve).map(|kind| key.of_kind(kind)).collect()
    }

    /// The one candidate that exists, if any does.
    pub(crate) fn only<T>(&self, mut existing: Vec<T>) -> Result<Option<T>> {
        let named = |kind: &Kind| format!("{}.{}", kind.info().name, kind.info().group);
        let choices = Vec::from_iter(self.kinds.iter().map(named)).join(" or ");
        ensure!(existing.len() < 2, "{self} names two objects; give the kind as {choices}");
        Ok(existing.pop())
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(written: &str) -> Result<Vec<Kind>> {
        let candidates = written.parse::<ObjectName>()?.candidates(&Installation::default());
        Ok(candidates.iter().map(|object| object.kind).collect())
    }

    #[test]
    fn kinds_go_by_the_names_that_kubectl_takes() {
        for (written, expected) in [
            ("VirtualService/a/b", &[Kind::VirtualService][..]),
            ("vs/a/b", &[Kind::VirtualService]),
            ("httproutes/a/b", &[Kind::HttpRoute]),
            ("gateway/a/b", &[Kind::IstioGateway, Kind::Gateway]),
            ("gateway.networking.istio.io/a/b", &[Kind::IstioGateway]),
            ("namespace/a", &[Kind::Namespace]),
            ("cm/istio-system/istio", &[Kind::MeshConfig]),
            ("configmap/shop/istio", &[Kind::ConfigMap]),
        ] {
            assert_eq!(kinds(written).unwrap(), expected, "{written}");
        }
        for written in ["", "vs", "vs/a", "vs//b", "vs/a/b/c", "ns/a/b", "deployment/a/b"] {
            assert!(kinds(written).is_err(), "{written}");
        }
    }
}
