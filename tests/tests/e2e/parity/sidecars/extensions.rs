//! The same comparison with the kinds that extend proxies, for sidecars, routers and waypoints in turn.

use std::env;

use anyhow::Result;
use mizzen_meshgen::Generator;

use super::{SEEDS_PER_ISTIOD, case::Case, compare_all, routers, waypoints};
use crate::support::number_from;

pub(super) fn random_case(seed: u64) -> Case {
    let makers = [super::random_case, routers::random_case, waypoints::random_case];
    let turn = seed / SEEDS_PER_ISTIOD;
    // Each kind of proxy meets the variables of every turn.
    let plain = makers[(turn % 3) as usize](turn / 3 * SEEDS_PER_ISTIOD + seed % SEEDS_PER_ISTIOD);
    let kinds = env::var("MIZZEN_EXTENSIONS").ok();
    let is_wanted =
        |kind: &str| kinds.as_ref().is_none_or(|all| all.split(',').any(|it| it == kind));
    let mesh = Generator::new(!seed).with_extensions(plain.mesh, is_wanted);
    Case { name: format!("extensions-{seed}"), variables: plain.variables, mesh }
}

#[test]
fn random_meshes_show_no_unintended_difference() -> Result<()> {
    let (first, count) = (number_from("MIZZEN_FIRST_SEED", 10)?, number_from("MIZZEN_MESHES", 40)?);
    compare_all((first..first + count).map(random_case)).map(drop)
}
