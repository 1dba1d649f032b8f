//! Following a request down every branch that it may take.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;

use mizzen_mesh::{Context, Mesh};

use crate::condition::Questions;
use crate::directory::Directory;
use crate::flow::{Ending, Flow, Step};
use crate::session::{OUT_OF_TIME, Session};
use crate::{Path, Verdict};

/// A request through two gateways and a waypoint passes about ten listeners and ztunnels.
const DEEPEST: usize = 24;
/// Routes that lead in a circle through many replicas would otherwise never end.
const MOST_BRANCHES: usize = 50_000;
/// Up to this many endpoints are each followed.
const MOST_REPLICAS: usize = 32;

pub(crate) struct Walk<'a> {
    pub(crate) session: &'a Session<'a>,
    pub(crate) directory: &'a Directory,
    pub(crate) view: Context<'a>,
    pub(crate) mesh: &'a Mesh,
    pub(crate) paths: RefCell<Vec<Path>>,
    pub(crate) asked: Questions,
    /// Whether it met a proxy that is not connected, so that its paths are incomplete.
    pub(crate) is_cut_short: Cell<bool>,
    branches: Cell<usize>,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(session: &'a Session<'a>) -> Self {
        Self {
            session,
            directory: &session.directory,
            view: session.pipeline.graph.view(),
            mesh: &session.pipeline.mesh,
            paths: RefCell::default(),
            asked: Questions::default(),
            is_cut_short: Cell::default(),
            branches: Cell::default(),
        }
    }

    /// Sends `share` of the flow on by `step`, to its end.
    pub(crate) fn branch(&self, flow: &Flow, share: f64, step: impl FnOnce(&mut Flow) -> Step) {
        let mut flow = flow.clone();
        flow.trail.share *= share;
        self.branches.set(self.branches.get() + 1);
        let outcome = match self.branches.get() > MOST_BRANCHES {
            true => Err(Ending::unknown("it can go too many ways to follow")),
            false if self.session.is_late() => Err(Ending::unknown(OUT_OF_TIME)),
            false => step(&mut flow),
        };
        if let Err(ending) = outcome {
            self.end(flow, *ending);
        }
    }

    /// Takes each choice by its weight.
    pub(crate) fn split<T>(
        &self,
        flow: &mut Flow,
        mut choices: Vec<(f64, T)>,
        step: impl Fn(T, &mut Flow) -> Step,
    ) -> Step {
        if choices.len() == 1 {
            return step(choices.remove(0).1, flow);
        }
        let total: f64 = choices.iter().map(|(weight, _)| weight).sum();
        for (weight, choice) in choices {
            self.branch(flow, weight / total, |flow| step(choice, flow));
        }
        Ok(())
    }

    /// The same for endpoints. Where no story is told, or they are many, one replica stands for its like.
    pub(crate) fn split_among<T>(
        &self,
        flow: &mut Flow,
        choices: Vec<(f64, T)>,
        place: impl Fn(&T) -> Option<SocketAddr>,
        step: impl Fn(T, &mut Flow) -> Step,
    ) -> Step {
        if flow.trail.is_told && choices.len() <= MOST_REPLICAS {
            return self.split(flow, choices, step);
        }
        let (mut kept, mut positions) = (Vec::<(f64, T)>::new(), foldhash::HashMap::default());
        for (weight, choice) in choices {
            let kind = place(&choice).and_then(|place| {
                let member = self.directory.pod_at(place.ip())?;
                let (labels, is_client) =
                    (&member.pod.metadata.labels, member.has_address(flow.source));
                Some((labels, &member.identity, member.proxy, place.port(), is_client))
            });
            let position = kind.map_or(kept.len(), |it| *positions.entry(it).or_insert(kept.len()));
            match kept.get_mut(position) {
                Some((sum, _)) => *sum += weight,
                None => kept.push((weight, choice)),
            }
        }
        self.split(flow, kept, step)
    }

    /// For a test whose result is not known. A flow that stands for any request goes both ways.
    pub(crate) fn perhaps(&self, ending: Box<Ending>, flow: &Flow) -> Step {
        if flow.trail.is_told {
            let reason = "a rule tests something that only the running proxy knows";
            return Err(Ending::unknown(reason).by(ending.cause));
        }
        self.end(flow.clone(), *ending);
        Ok(())
    }

    pub(crate) fn pass(&self, flow: &mut Flow) -> Step {
        flow.trail.depth += 1;
        match flow.trail.depth > DEEPEST {
            true => Err(Ending::fail("its routes lead in a circle")),
            false => Ok(()),
        }
    }

    fn end(&self, flow: Flow, mut ending: Ending) {
        let (Flow { trail, message, .. }, mut caveats) = (flow, Vec::new());
        if matches!(ending.verdict, Verdict::Deny | Verdict::Fail) && trail.is_relayed {
            ending.status.get_or_insert(503);
        }
        for doubt in trail.doubts {
            let presumed = match ending.verdict {
                Verdict::Allow => "allowed".into(),
                Verdict::Deny if doubt.can_rescue => format!("denied, since {}", ending.reason),
                Verdict::Fail if doubt.can_rescue => format!("it fails, since {}", ending.reason),
                _ => {
                    let cause = doubt.cause.map(|it| format!(" ({it})")).unwrap_or_default();
                    caveats.push(format!("it gets this far unless {}{cause}", doubt.unless));
                    continue;
                }
            };
            ending.verdict = Verdict::Unknown;
            ending.reason = format!("{presumed}, unless {}", doubt.unless);
            ending.cause = doubt.cause.or(ending.cause.take());
        }
        caveats.dedup();
        let Ending { verdict, status, reason, cause, nearest, endpoint } = ending;
        self.paths.borrow_mut().push(Path {
            share: trail.share,
            hops: trail.hops,
            verdict,
            status,
            reason,
            cause,
            nearest,
            target: message.filter(|_| endpoint.is_some()).and_then(|it| it.target()),
            endpoints: Vec::from_iter(endpoint),
            caveats,
        });
    }
}

#[cfg(test)]
mod tests {
    use mizzen_mesh::Settings;
    use mizzen_translate::Pipeline;

    use super::*;
    use crate::Request;
    use crate::directory::OUTSIDE;

    #[test]
    fn a_branch_after_the_fifty_thousandth_is_unknown() {
        let settings = Settings::default();
        let mut pipeline = Pipeline::new(&settings);
        pipeline.apply(Vec::new());
        let session = Session::new(&mut pipeline, &settings, 0);
        let call = Request { url: "tcp://web:81".into(), ..Request::default() }.call().unwrap();
        let (walk, flow) = (Walk::new(&session), Flow::new(&call, OUTSIDE, false));
        let mut followed = 0;
        for _ in 0..50_001 {
            walk.branch(&flow, 1.0, |_| {
                followed += 1;
                Ok(())
            });
        }
        assert_eq!(followed, 50_000);
        let verdicts = Vec::from_iter(walk.paths.take().into_iter().map(|path| path.verdict));
        assert_eq!(verdicts, [Verdict::Unknown]);
    }
}
