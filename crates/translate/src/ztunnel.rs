//! What node proxies are sent. All of them get the same bytes.

mod address;
mod authorization;
mod handles;
mod policy_rules;

use bytes::Buf;
use mizzen_api::ObjectRef;
use mizzen_api::security::AuthorizationPolicy;
use mizzen_collections::{Contest, text};
use mizzen_mesh::{Builder, Context, Mesh};
use mizzen_wire::{Resource, type_url};
use prost::Message;

pub use self::handles::{address_handles, workload_handles};
use crate::Resources;

/// Every kind of workload UID has more slashes than a service's name, so the two cannot clash.
#[derive(Clone, Copy)]
pub struct Ztunnel {
    pub authorizations: Resources,
    pub addresses: Resources,
    pub workloads: Resources,
}

impl Ztunnel {
    pub fn declare(builder: &mut Builder, mesh: Mesh) -> Self {
        let workload_addresses =
            builder.map("workload resources", mesh.workloads, move |context, uid, workload| {
                let address = address::workload(context, &mesh, uid, workload);
                Some(Resource::new(
                    uid.clone(),
                    address.encode_to_vec().into(),
                    workload.authorizations.as_ref().into(),
                ))
            });
        let service_addresses = builder.flat_map(
            "service resources",
            mesh.services.all,
            Contest::default(),
            move |context, key, service| {
                let address = address::service(context, &mesh, key, service);
                let name = text!("{key}");
                vec![(name.clone(), Resource::encode(name, &address))]
            },
        );
        Self {
            authorizations: builder.map_with_fallback(
                "authorization resources",
                mesh.authorizations.all,
                move |context, name, policy| {
                    let lowered = authorization::lower(context, &mesh, policy);
                    Some(Resource::encode(name.clone(), &lowered))
                },
                |name, policy| {
                    Some(Resource::encode(name.clone(), &authorization::deny_all(policy)))
                },
            ),
            addresses: builder.join(
                "address resources",
                [workload_addresses, service_addresses],
                Contest::default(),
            ),
            workloads: builder.map(
                "bare workload resources",
                workload_addresses,
                |_, uid, address| {
                    // An Address is one field that holds the Workload, so the two share their bytes.
                    let mut body = address.body();
                    body.advance(1);
                    prost::decode_length_delimiter(&mut body).ok()?;
                    Some(Resource::new(uid.clone(), body, Box::default()))
                },
            ),
        }
    }

    /// The types that a ztunnel asks for.
    pub fn subscribed(&self) -> [(&'static str, Resources); 2] {
        [(type_url::ADDRESS, self.addresses), (type_url::AUTHORIZATION, self.authorizations)]
    }
}

/// For each group that a policy is sent as, the position of its rule.
pub fn rule_positions(
    context: &Context<'_>,
    mesh: &Mesh,
    origin: &ObjectRef,
    policy: &AuthorizationPolicy,
) -> Vec<usize> {
    let groups = policy_rules::groups(context, mesh, origin, policy);
    groups.into_iter().map(|(position, _)| position).collect()
}
