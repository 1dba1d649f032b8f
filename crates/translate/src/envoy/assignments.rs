//! Load assignments. Each view of a cluster's endpoints is built once, whoever watches it, and proxies
//! only hold tables that say which view is theirs.

mod crossing;
mod detour;
mod endpoints;
mod locality;
mod spec;
mod viewer;

use std::sync::Arc;

use mizzen_collections::{Collection, Contest, Shared};
use mizzen_mesh::{Builder, Mesh};
use mizzen_wire::envoy::config::endpoint::v3::ClusterLoadAssignment;
use mizzen_wire::{AssignmentId, AssignmentTable, ProxyResources, Resource, Samples};
use parking_lot::Mutex;

pub use self::endpoints::{TLS_MODE, TUNNEL, TUNNEL_TARGET, at_address, internal_address, mark};
pub use self::locality::LocalityPolicy;
pub use self::spec::{AssignmentSpec, Member, Sight, keeps_unhealthy};
pub use self::viewer::{Needs, Viewer};
use super::clusters::{Audiences, View};
use super::shares::Share;

pub(super) struct Assignments {
    /// By the `Shared::id` of their specs.
    pub(super) all: Collection<AssignmentId, Resource>,
    pub(super) tables: Share,
}

/// The specs keep the table's numbers valid.
#[derive(Clone, Debug, PartialEq)]
struct Table {
    specs: Arc<[Shared<AssignmentSpec>]>,
    names: AssignmentTable,
}

impl Assignments {
    pub(super) fn declare(builder: &mut Builder, mesh: Mesh, audiences: Audiences) -> Self {
        let of_proxy = audiences.assignment_views;
        let views = builder.distinct("assignment views", of_proxy, |_, views| views.to_vec());
        let tables = builder.map("assignment tables", views, move |context, view, ()| {
            let View { group, viewer } = view;
            let destinations =
                group.targets.iter().flat_map(|target| target.destinations(&group.traits));
            let specs = Arc::from_iter(
                destinations.filter(|destination| destination.uses_eds(&group.traits)).map(
                    |destination| {
                        Shared::new(AssignmentSpec::discovered(
                            context,
                            &mesh,
                            &destination,
                            &group.traits,
                            viewer,
                        ))
                    },
                ),
            );
            let names = specs.iter().map(|spec| (spec.name.clone(), spec.id())).collect();
            Some(Table { specs, names })
        });
        let specs = builder.distinct("assignment specs", tables, |_, table| table.specs.to_vec());
        let samples = Mutex::new(Samples::new());
        Self {
            all: builder.flat_map(
                "load assignments",
                specs,
                Contest::default(),
                move |context, spec, ()| {
                    let assignment = ClusterLoadAssignment {
                        cluster_name: String::from(&spec.name),
                        endpoints: spec.localities(&spec.members(context, &mesh)),
                        ..Default::default()
                    };
                    let encoded = Resource::encode(spec.name.clone(), &assignment);
                    vec![(spec.id(), samples.lock().condense(encoded))]
                },
            ),
            tables: Box::new(move |context, id| {
                let views = context.get(of_proxy, id)?.iter();
                let tables = views.map(|view| Some(context.get(tables, view)?.names.clone()));
                let assignments = tables.collect::<Option<_>>()?;
                Some(ProxyResources { assignments, ..ProxyResources::default() })
            }),
        }
    }
}
