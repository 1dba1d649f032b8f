//! What sidecars are sent, beside a real istiod: on random meshes and on Istio's sample application.
//!
//! Mizzen's side is evaluated in this process, which is what makes hundreds of meshes affordable.

mod bookinfo;
mod case;
mod clusters;
mod coverage;
mod extensions;
mod fetch;
mod gateway_api;
mod patch_samples;
mod reference;
mod remote;
mod routers;
mod sent;
pub(crate) mod store;
mod trial;
mod waypoints;

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use mizzen_meshgen::Generator;
use mizzen_testbed::Bed;

use self::{
    case::{Case, Variables},
    reference::Reference,
    trial::Trial,
};
use crate::support::number_from;

/// So many seeds in a row share their variables, and so an istiod.
const SEEDS_PER_ISTIOD: u64 = 20;
/// How often one istiod is asked before another takes over. Asking is cheap and starting is not.
const QUESTIONS: usize = 8;

fn variables_of(seed: u64) -> Variables {
    let turn = seed / SEEDS_PER_ISTIOD;
    let (ambient, dual_stack, extras) = (turn % 2 == 1, turn % 3 == 1, turn % 5 < 3);
    Variables { ambient, dual_stack, extras, ..Variables::default() }
}

fn random_case(seed: u64) -> Case {
    let mesh = Generator::new(seed).sidecar_mesh_with_key_servers();
    Case { name: format!("seed-{seed}"), variables: variables_of(seed), mesh }
}

#[test]
fn random_meshes_show_no_unintended_difference() -> Result<()> {
    let (first, count) = (number_from("MIZZEN_FIRST_SEED", 0)?, number_from("MIZZEN_MESHES", 40)?);
    compare_all((first..first + count).map(random_case)).map(drop)
}

#[test]
fn bookinfo_shows_no_difference_with_any_networking_sample() -> Result<()> {
    let cases = bookinfo::cases()?;
    let count = cases.len();
    assert_eq!(compare_all(cases.into_iter())?.equal, count);
    Ok(())
}

#[test]
#[ignore = "for work on a difference: it needs the cases that an earlier run saved"]
fn saved_cases_show_no_unintended_difference() -> Result<()> {
    let folder = case_folder().context("MIZZEN_CASES is not set")?;
    let mut tally = Tally::default();
    for entry in fs::read_dir(folder)? {
        tally.add(&Trial::load(&entry?.path())?);
    }
    tally.finish().map(drop)
}

fn case_folder() -> Option<PathBuf> {
    env::var_os("MIZZEN_CASES").map(PathBuf::from)
}

fn compare_all(cases: impl Iterator<Item = Case> + Send) -> Result<Tally> {
    let restarts = number_from("MIZZEN_CONFIRMATIONS", 3)?;
    let tally = Bed::run(async |bed| {
        let (mut reference, mut tally) = (Reference::start(bed).await?, Tally::default());
        for mut case in cases {
            if case.variables.has_remote {
                reference.join_remote().await?;
            }
            case.mesh.objects.extend_from_slice(reference.built_in());
            let whole = settle(&mut reference, case, restarts).await?;
            // An excuse covers whole resources, in which other differences could hide.
            let mut plain = None::<Trial>;
            while let last = plain.as_ref().unwrap_or(&whole)
                && last.unintended().is_empty()
                && (last.crash.is_some() || !last.departures.is_empty())
                && let Some(case) = last.without_departing_objects()
            {
                plain = Some(settle(&mut reference, case, restarts).await?);
            }
            let is_decisive = |it: &Trial| it.crash.is_some() || !it.unintended().is_empty();
            let trial = plain.filter(is_decisive).unwrap_or(whole);
            tally.add(&trial);
            if let Some(folder) = case_folder().filter(|_| !trial.unintended().is_empty()) {
                trial.save(&folder.join(&trial.case.name))?;
            }
        }
        Ok(tally)
    })?;
    tally.finish()
}

/// istiod's answer can depend on chance, and on what it saw before. So a difference stands only
/// after it has been asked again, and after others have been that have no history.
async fn settle(reference: &mut Reference<'_>, case: Case, restarts: u64) -> Result<Trial> {
    let mut trial = Trial::new(case)?;
    for round in 0..=restarts {
        let asked = async {
            match round {
                0 => reference.load(&trial.case).await?,
                _ if round % 2 == 1 => reference.restart().await?,
                _ => {
                    reference.stop_istiod();
                    reference.load(&trial.case).await?;
                }
            }
            question(reference, &mut trial).await
        };
        if let Err(error) = asked.await {
            trial.crash = Some(reference.crash().ok_or(error).context(trial.case.name.clone())?);
            reference.stop_istiod();
        }
        if trial.unintended().is_empty() {
            break;
        }
    }
    Ok(trial)
}

async fn question(reference: &Reference<'_>, trial: &mut Trial) -> Result<()> {
    for attempt in 0..QUESTIONS {
        for position in trial.open() {
            // Without a Pod, istiod looks for a proxy's Services only from the first push on.
            let after_a_push = attempt > 0 || !trial.case.has_pod(position);
            let answer = reference.ask(&trial.case.mesh.proxies[position], after_a_push).await;
            let answer = answer.inspect_err(|_| trial.give_up(position))?;
            trial.hear(position, answer)?;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Tally {
    equal: usize,
    equal_but_for_departures: usize,
    varied: usize,
    crashed: usize,
    differing: Vec<String>,
}

impl Tally {
    fn add(&mut self, trial: &Trial) {
        let (name, unintended) = (&trial.case.name, trial.unintended());
        unintended.iter().for_each(|(proxy, it)| eprintln!("{name} proxy {proxy}: {it}"));
        trial.departures.iter().for_each(|reason| eprintln!("{name} departs: {reason}"));
        trial.varying.iter().for_each(|place| eprintln!("{name} varies: {place}"));
        if !unintended.is_empty() {
            self.differing.push(name.clone());
        } else if let Some(function) = &trial.crash {
            self.crashed += 1;
            eprintln!("{name} crashes istiod in {function}");
        } else {
            self.varied += usize::from(!trial.varying.is_empty());
            self.equal += usize::from(trial.departures.is_empty());
            self.equal_but_for_departures += usize::from(!trial.departures.is_empty());
            eprintln!("{name} agrees on {} resources", trial.resource_count());
        }
    }

    fn finish(self) -> Result<Self> {
        let Self { equal, equal_but_for_departures, varied, crashed, differing } = &self;
        eprintln!(
            "{equal} meshes are equal and {equal_but_for_departures} more differ only as intended. \
             istiod's answers varied on {varied} of these, and it crashed on {crashed} others."
        );
        ensure!(differing.is_empty(), "{} differ: {differing:?}", differing.len());
        ensure!(equal + equal_but_for_departures > *crashed, "too few meshes were compared");
        Ok(self)
    }
}
