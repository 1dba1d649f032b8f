//! The same comparison for routers.

use anyhow::Result;
use mizzen_meshgen::Generator;

use super::{SEEDS_PER_ISTIOD, case::Case, case::Variables, compare_all, variables_of};
use crate::support::number_from;

pub(super) fn random_case(seed: u64) -> Case {
    let turn = seed / SEEDS_PER_ISTIOD;
    let variables = Variables {
        filters_gateway_clusters: turn % 4 >= 2,
        scopes_gateways: turn % 7 == 3,
        ..variables_of(seed)
    };
    Case { name: format!("routers-{seed}"), variables, mesh: Generator::new(seed).router_mesh() }
}

#[test]
fn random_meshes_show_no_unintended_difference() -> Result<()> {
    let (first, count) = (number_from("MIZZEN_FIRST_SEED", 20)?, number_from("MIZZEN_MESHES", 40)?);
    compare_all((first..first + count).map(random_case)).map(drop)
}
