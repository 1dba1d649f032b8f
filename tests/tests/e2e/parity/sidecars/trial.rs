//! How Mizzen's output for a case stands against the answers that istiod has given so far.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::Result;
use mizzen_api::{ObjectRef, Proxies, Subject};
use mizzen_inspect::{Difference, compare, mark_intended_for_envoy};
use mizzen_meshgen::identity;
use mizzen_translate::Pipeline;
use mizzen_wire::type_url::short_name;

use super::{case::Case, sent::Sent};

pub(super) struct Trial {
    pub(super) case: Case,
    pipeline: Pipeline,
    proxies: Vec<Hearing>,
    /// The reasons for the differences that were excused.
    pub(super) departures: BTreeSet<String>,
    /// The differences that a later answer of istiod no longer had.
    pub(super) varying: BTreeSet<String>,
    /// The function in which istiod crashed.
    pub(super) crash: Option<String>,
}

#[derive(Default)]
struct Hearing {
    ours: Sent,
    answers: Vec<Sent>,
    /// The unintended differences in the resources that no answer has matched.
    standing: Vec<Difference>,
    is_given_up: bool,
}

impl Trial {
    pub(super) fn new(case: Case) -> Result<Self> {
        let (pipeline, mut proxies) = (case.evaluate()?, Vec::new());
        for id in 0..case.mesh.proxies.len().try_into()? {
            let mut ours = Sent::default();
            for (type_url, resources) in pipeline.envoy.sent(&pipeline.graph.view(), id) {
                resources.iter().for_each(|it| ours.add(type_url, it.name().into(), it.body()));
            }
            proxies.push(Hearing { ours, ..Hearing::default() });
        }
        let (departures, varying) = Default::default();
        Ok(Self { case, pipeline, proxies, departures, varying, crash: None })
    }

    /// The positions of the proxies that have had no answer or do not agree yet.
    pub(super) fn open(&self) -> Vec<usize> {
        let is_open = |proxy: &Hearing| {
            !proxy.is_given_up && (proxy.answers.is_empty() || !proxy.standing.is_empty())
        };
        (0..self.proxies.len()).filter(|&position| is_open(&self.proxies[position])).collect()
    }

    /// For a proxy on which istiod fails, so that it can still be asked about the others.
    pub(super) fn give_up(&mut self, position: usize) {
        self.proxies[position].is_given_up = true;
    }

    /// A resource agrees once istiod has sent it our way.
    pub(super) fn hear(&mut self, position: usize, answer: Sent) -> Result<()> {
        let Hearing { ours, answers, standing, .. } = &mut self.proxies[position];
        if answers.contains(&answer) {
            return Ok(());
        }
        let [ours, theirs] = &ours.beside(&answer)?;
        let mut differences = compare(ours, theirs);
        let id = position.try_into()?;
        mark_intended_for_envoy(&self.pipeline, id, [ours, theirs], &mut differences);
        self.departures.extend(differences.iter().filter_map(|it| it.intended.clone()));
        differences.retain(|difference| difference.intended.is_none());
        if !answers.is_empty() {
            let place = |it: &Difference| format!("{} {}", short_name(&it.type_url), it.name);
            let [before, now] =
                [&*standing, &differences].map(|all| BTreeSet::from_iter(all.iter().map(place)));
            let matched = standing.iter().filter(|it| !now.contains(&place(it)));
            self.varying.extend(matched.map(Difference::to_string));
            differences.retain(|difference| before.contains(&place(difference)));
        }
        *standing = differences;
        answers.push(answer);
        Ok(())
    }

    /// Each with its proxy's position.
    pub(super) fn unintended(&self) -> Vec<(usize, &Difference)> {
        let proxies = self.proxies.iter().enumerate();
        proxies.flat_map(|(at, proxy)| proxy.standing.iter().map(move |it| (at, it))).collect()
    }

    pub(super) fn resource_count(&self) -> usize {
        self.proxies.iter().map(|proxy| proxy.ours.resource_count()).sum()
    }

    /// The same case, less the objects for which Mizzen departs from istiod. Absent if there are none.
    pub(super) fn without_departing_objects(&self) -> Option<Case> {
        let mut plain = self.case.clone();
        for diagnostic in self.pipeline.graph.diagnostics() {
            if let Subject::Object(ObjectRef { kind, key }) = &diagnostic.subject
                && diagnostic.departs
                && diagnostic.concerns(Proxies::Envoy)
            {
                let departing = [kind.info().name, &key.namespace, &key.name];
                plain.mesh.objects.retain(|object| identity(object) != departing);
            }
        }
        plain.name += "-plain";
        (plain.mesh.objects.len() < self.case.mesh.objects.len()).then_some(plain)
    }

    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        self.case.save(folder)?;
        for (position, Hearing { ours, answers, .. }) in self.proxies.iter().enumerate() {
            let path = |what: &str| folder.join(format!("{position}.{what}.json"));
            fs::write(path("answers"), serde_json::to_vec(answers)?)?;
            let Some(last) = answers.last() else { continue };
            for (side, dump) in ["mizzen", "istiod"].into_iter().zip(ours.beside(last)?) {
                fs::write(path(side), serde_json::to_vec(&dump)?)?;
            }
        }
        Ok(())
    }

    /// Judges a saved case anew, by the answers that were saved with it.
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let mut trial = Self::new(Case::load(folder)?)?;
        for position in trial.open() {
            let saved = fs::read(folder.join(format!("{position}.answers.json")))?;
            for answer in serde_json::from_slice::<Vec<Sent>>(&saved)? {
                trial.hear(position, answer)?;
            }
        }
        Ok(trial)
    }
}
