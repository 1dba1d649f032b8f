//! What sidecars are sent, beside a real istiod: on random meshes and on Istio's sample application.
//!
//! Mizzen's side is evaluated in this process, which is what makes hundreds of meshes affordable.

mod bookinfo;
mod case;
mod coverage;
mod fetch;
mod reference;
mod store;

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use mizzen_meshgen::Generator;
use mizzen_testbed::Bed;

use self::{
    case::{Case, Variables, Verdict},
    reference::Reference,
};
use crate::support::number_from;

/// So many seeds in a row share their variables, and so an istiod.
const SEEDS_PER_ISTIOD: u64 = 20;

fn variables(seed: u64) -> Variables {
    let turn = seed / SEEDS_PER_ISTIOD;
    Variables { ambient: turn % 2 == 1, dual_stack: turn % 3 == 1, extras: turn % 5 < 3 }
}

#[test]
fn random_meshes_show_no_unintended_difference() -> Result<()> {
    let (first, count) = (number_from("MIZZEN_FIRST_SEED", 0)?, number_from("MIZZEN_MESHES", 40)?);
    compare_all((first..first + count).map(|seed| {
        Case::new(format!("seed-{seed}"), variables(seed), Generator::new(seed).sidecar_mesh())
    }))
}

#[test]
fn bookinfo_shows_no_difference_with_any_networking_sample() -> Result<()> {
    compare_all(bookinfo::cases()?.into_iter())
}

#[test]
#[ignore = "for work on a difference: it needs the cases that an earlier run saved"]
fn saved_cases_show_no_unintended_difference() -> Result<()> {
    let folder = case_folder().context("MIZZEN_CASES is not set")?;
    let mut tally = Tally::default();
    for entry in fs::read_dir(folder)? {
        let case = Case::load(&entry?.path())?;
        tally.add(&case, &case.judge()?);
    }
    tally.finish()
}

fn case_folder() -> Option<PathBuf> {
    env::var_os("MIZZEN_CASES").map(PathBuf::from)
}

fn compare_all(cases: impl Iterator<Item = Case> + Send) -> Result<()> {
    let confirmations = number_from("MIZZEN_CONFIRMATIONS", 4)?;
    let tally = Bed::run(async |bed| {
        let (mut reference, mut tally) = (Reference::start(bed).await?, Tally::default());
        for mut case in cases {
            case.mesh.objects.extend_from_slice(reference.built_in());
            let mut verdict = settle(&mut reference, &mut case, confirmations).await?;
            // A departure excuses whole resources, in which other differences could hide.
            if verdict.unintended.is_empty() && !verdict.departures.is_empty() {
                let mut plain = case.without_departing_objects()?;
                let strict = settle(&mut reference, &mut plain, confirmations).await?;
                if !strict.unintended.is_empty() {
                    (case, verdict) = (plain, strict);
                }
            }
            tally.add(&case, &verdict);
            if let Some(folder) = case_folder().filter(|_| !verdict.unintended.is_empty()) {
                case.save(&folder.join(&case.name))?;
            }
        }
        Ok(tally)
    })?;
    tally.finish()
}

/// istiod's answer can depend on what it saw before, and on chance, so new ones confirm a difference.
async fn settle(
    reference: &mut Reference<'_>,
    case: &mut Case,
    confirmations: u64,
) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    for attempt in 0..=confirmations {
        if attempt > 0 {
            reference.stop_istiod();
        }
        match reference.answer(case).await? {
            Ok(answer) => case.answers.push(answer),
            Err(crash) => {
                eprintln!("{}: istiod crashed in {crash}", case.name);
                break;
            }
        }
        verdict = case.judge()?;
        if verdict.unintended.is_empty() {
            break;
        }
    }
    Ok(verdict)
}

#[derive(Default)]
struct Tally {
    equal: usize,
    equal_but_for_departures: usize,
    asked_again: usize,
    crashed: usize,
    differing: Vec<String>,
}

impl Tally {
    fn add(&mut self, case: &Case, verdict: &Verdict) {
        for (proxy, difference) in &verdict.unintended {
            eprintln!("{} proxy {proxy}: {difference}", case.name);
        }
        for reason in &verdict.departures {
            eprintln!("{} departs: {reason}", case.name);
        }
        if case.answers.is_empty() {
            self.crashed += 1;
        } else if verdict.unintended.is_empty() {
            self.asked_again += usize::from(case.answers.len() > 1);
            self.equal += usize::from(verdict.departures.is_empty());
            self.equal_but_for_departures += usize::from(!verdict.departures.is_empty());
            eprintln!("{} agrees on {} resources", case.name, verdict.resources);
        } else {
            self.differing.push(case.name.clone());
        }
    }

    fn finish(self) -> Result<()> {
        let Self { equal, equal_but_for_departures, asked_again, crashed, differing } = self;
        eprintln!(
            "{equal} meshes are equal and {equal_but_for_departures} more differ only as intended. \
             istiod was asked again about {asked_again} of these, and crashed on {crashed} others."
        );
        ensure!(differing.is_empty(), "{} differ: {differing:?}", differing.len());
        ensure!(equal > crashed, "too few meshes were compared");
        Ok(())
    }
}
