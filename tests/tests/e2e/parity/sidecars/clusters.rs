//! The same comparison for the sidecars and routers of two clusters, on one network and on two.

use anyhow::Result;
use mizzen_meshgen::{Generator, Layout};

use super::{SEEDS_PER_ISTIOD, case::Case, case::Variables, compare_all, variables_of};
use crate::support::number_from;

/// Sidecars and routers take turns, in each istiod's run of seeds.
fn random_case(seed: u64, layout: Layout) -> Case {
    let mut generator = Generator::new(seed);
    let mesh = match seed % SEEDS_PER_ISTIOD % 3 {
        0 => generator.router_mesh(),
        _ => generator.sidecar_mesh_with_key_servers(),
    };
    let variables = Variables { has_remote: true, gateway_api: true, ..variables_of(seed) };
    Case {
        name: format!("{layout:?}-{seed}"),
        variables,
        mesh: generator.with_remote(mesh, layout),
    }
}

fn compare(layout: Layout) -> Result<()> {
    let (first, count) = (number_from("MIZZEN_FIRST_SEED", 0)?, number_from("MIZZEN_MESHES", 40)?);
    compare_all((first..first + count).map(move |seed| random_case(seed, layout))).map(drop)
}

#[test]
fn one_network_shows_no_unintended_difference() -> Result<()> {
    compare(Layout::OneNetwork)
}

#[test]
fn two_networks_show_no_unintended_difference() -> Result<()> {
    compare(Layout::TwoNetworks)
}
