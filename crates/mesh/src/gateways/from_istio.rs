//! Istio's own Gateway, which is all but the model itself.

use std::sync::Arc;

use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::Text;

use super::{Contributed, Gateway, Owner, Selection, references};
use crate::gateway_api::Grants;
use crate::{Builder, Objects};

pub(crate) fn declare(builder: &mut Builder, objects: Objects, grants: Grants) -> Contributed {
    builder.map("Istio's gateways", objects.istio_gateways, move |context, key, object| {
        let servers = object.spec.servers.clone();
        let is_granted = |name: &&Text| {
            references::secret_of(name).is_some_and(|(namespace, name)| {
                let secret = ObjectKey { namespace: namespace.into(), ..key.sibling(&name.into()) };
                grants.allows(context, Kind::Gateway, &key.namespace, "Secret", &secret)
            })
        };
        let granted = servers.iter().flat_map(references::credentials).filter(is_granted);
        let owner = Owner {
            namespace: key.namespace.clone(),
            service_account: Text::default(),
            granted: granted.cloned().collect(),
        };
        Some(Arc::new(Gateway {
            origin: key.of_kind(Kind::IstioGateway),
            created: Some(object.metadata.age().created.as_second()),
            selection: Selection::Labels(object.spec.selector.clone()),
            servers,
            owner,
        }))
    })
}
