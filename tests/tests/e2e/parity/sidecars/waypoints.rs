//! What waypoints, and the gateways that send through them, are sent beside a real istiod.

use anyhow::Result;
use mizzen_meshgen::Generator;

use super::{
    case::{Case, Variables},
    compare_all, variables_of,
};
use crate::support::number_from;

pub(super) fn random_case(seed: u64) -> Case {
    let mut generator = Generator::new(seed);
    let sidecars = generator.sidecar_mesh_with_key_servers();
    let usual = variables_of(seed);
    // Ambient mode is a must here, so its turns go to the waypoints' own variables.
    let variables =
        Variables { ambient: true, gateway_api: true, waypoint_extras: usual.ambient, ..usual };
    Case { name: format!("waypoints-{seed}"), variables, mesh: generator.with_waypoints(sidecars) }
}

#[test]
fn random_meshes_show_no_unintended_difference() -> Result<()> {
    let (first, count) = (number_from("MIZZEN_FIRST_SEED", 0)?, number_from("MIZZEN_MESHES", 40)?);
    compare_all((first..first + count).map(random_case)).map(drop)
}
