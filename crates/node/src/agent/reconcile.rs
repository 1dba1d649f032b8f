//! Brings running pods into line with their labels.
//!
//! Any change starts a pass over all of the node's pods. A pod with nothing to do costs a few look-ups.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::Agent;
use super::members::{Member, is_marked};
use crate::capture::sidecar;
use crate::netns::Netns;
use crate::pod::{Mark, Pod, Proxy, Role};
use crate::processes::Processes;

const PODS_AT_ONCE: usize = 8;
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
const HOUSEKEEPING: Duration = Duration::from_secs(30);

enum Step {
    Enrol,
    Remove,
    Forget,
    Repair(Proxy),
}

struct Setback {
    reason: String,
    delay: Duration,
    until: Instant,
}

/// Made when a pass first needs it.
type Scan = OnceCell<Result<Processes>>;

impl Agent {
    /// Finds the pods that an earlier agent enrolled.
    pub(super) fn restore(&self) -> Result<()> {
        let processes = Processes::scan(&self.settings.proc_dir)?;
        for pod in self.unfound() {
            if let Some(netns) = processes.netns(&pod.uid, self.node_netns.id) {
                self.admit(Member::found(pod, netns));
            }
        }
        self.sync_probes()
    }

    pub(super) async fn reconcile(&self) -> Infallible {
        let (mut setbacks, mut housekeeping) = (HashMap::new(), Instant::now() + HOUSEKEEPING);
        loop {
            if housekeeping <= Instant::now() {
                housekeeping = Instant::now() + HOUSEKEEPING;
                self.probes.verify();
                self.stopped.borrow_mut().retain(|_, when| when.elapsed() < HOUSEKEEPING);
                let is_starting = |pod: Rc<Pod>| pod.awaits_validation;
                self.sidecars.borrow_mut().retain(|it| self.view.pod(it).is_some_and(is_starting));
            }
            self.pass(&mut setbacks).await;
            self.metrics.failing.set(setbacks.len() as i64);
            let next = setbacks.values().map(|it| it.until).fold(housekeeping, Instant::min);
            let _ = timeout_at(next, self.changed.notified()).await;
        }
    }

    async fn pass(&self, setbacks: &mut HashMap<String, Setback>) {
        let mut unsettled = BTreeSet::new();
        let mut consider = |uid: &String| {
            if self.next_step(uid).is_some() {
                unsettled.insert(uid.clone());
            }
        };
        self.view.pods().iter().for_each(|pod| consider(&pod.uid));
        self.members.borrow().keys().for_each(consider);
        setbacks.retain(|uid, _| unsettled.contains(uid));
        unsettled.retain(|uid| setbacks.get(uid).is_none_or(|it| it.until <= Instant::now()));

        let scan = Scan::new();
        let attempts = stream::iter(unsettled).map(async |uid| {
            let _turn = self.turn(&uid).await;
            // The plugin may have called meanwhile.
            let Some((pod, step)) = self.next_step(&uid) else { return (uid, None) };
            (uid, self.take(step, pod.clone(), &scan).await.err().map(|error| (pod, error)))
        });
        let mut attempts = attempts.buffer_unordered(PODS_AT_ONCE);
        while let Some((uid, failure)) = attempts.next().await {
            let earlier = setbacks.remove(&uid);
            let Some((pod, error)) = failure else { continue };
            let reason = format!("{error:#}");
            // A pod that is stopping loses its processes before the API server hears of it.
            if !pod.is_terminating && earlier.as_ref().is_none_or(|it| it.reason != reason) {
                self.metrics.failures.inc();
                tracing::warn!(%pod, "will try again: {reason}");
            }
            let delay = earlier.map_or(FIRST_DELAY, |it| LONGEST_DELAY.min(it.delay * 2));
            setbacks.insert(uid, Setback { reason, delay, until: Instant::now() + delay });
        }

        let is_kept = |uid: &str| self.view.pod(uid).is_some_and(|pod| is_marked(&pod));
        self.ztunnels.retain(|uid| self.member(uid).is_some() || is_kept(uid)).await;
        if let Err(error) = self.sync_probes() {
            tracing::warn!("{error:#}");
        }
    }

    fn next_step(&self, uid: &str) -> Option<(Rc<Pod>, Step)> {
        let member = self.member(uid);
        let known = member.as_ref().map(|member| member.pod.borrow().clone());
        let Some(watched) = self.view.pod(uid) else { return Some((known?, Step::Remove)) };
        let pod = known.filter(|known| known.version() > watched.version()).unwrap_or(watched);
        // Until then the plugin may yet be called for it.
        let has_network = !pod.addresses.is_empty();
        let step = match (self.role(&pod), member) {
            (_, member) if pod.has_ended => member.map(|_| Step::Forget),
            (_, None) if self.stopped.borrow().contains_key(uid) => None,
            (Role::Ambient, None) => has_network.then_some(Step::Enrol),
            (Role::Ambient, Some(member)) => {
                // With no ztunnel there is nothing to do until one comes.
                let lacks_ztunnel = (self.ztunnels.serves(uid, &member.netns))
                    .is_some_and(|is_served| !is_served || pod.mark != Some(Mark::Enabled));
                (lacks_ztunnel || member.is_outdated(&pod) || !member.has_rules_for(&pod))
                    .then_some(Step::Enrol)
            }
            (_, Some(_)) => Some(Step::Remove),
            (_, None) if pod.mark.is_some() && has_network => Some(Step::Remove),
            (Role::Sidecar(proxy), None) => {
                (has_network && pod.awaits_validation && !self.sidecars.borrow().contains(uid))
                    .then_some(Step::Repair(proxy))
            }
            (Role::Outside, None) => None,
        };
        Some((pod, step?))
    }

    async fn take(&self, step: Step, mut pod: Rc<Pod>, scan: &Scan) -> Result<()> {
        let member = self.member(&pod.uid);
        match step {
            Step::Enrol => {
                let member = match member.filter(|member| !member.is_outdated(&pod)) {
                    Some(member) => member,
                    None => self.admit(Member::found(pod.clone(), self.find(&pod, scan)?)),
                };
                // It tells a later agent that the pod may have rules. Capture does not depend on it.
                if pod.mark.is_none()
                    && let Ok(marked) = self.cluster.mark(&pod, Some(Mark::Pending)).await
                {
                    pod = marked.into();
                }
                // So it is with every pod between an agent's start and ztunnel's return.
                let awaits_ztunnel = self.ztunnels.count() == 0 && pod.mark == Some(Mark::Enabled);
                let enrolled = self.enrol(&member, pod.clone()).await;
                if awaits_ztunnel && member.has_rules_for(&pod) {
                    return Ok(());
                }
                enrolled.context("cannot put it in the mesh")
            }
            Step::Remove => {
                self.confirm_and_remove(member, &pod, scan).await.context("cannot remove it")
            }
            Step::Forget => {
                self.forget(&pod.uid).await;
                Ok(())
            }
            Step::Repair(proxy) => {
                let repair = async {
                    let netns = self.find(&pod, scan)?;
                    sidecar::apply(&netns, &pod.options, &pod.addresses, proxy).await
                };
                repair.await.context("cannot capture it for its sidecar")?;
                self.sidecars.borrow_mut().insert(pod.uid.clone());
                self.metrics.repairs.inc();
                tracing::info!(%pod, "repaired");
                Ok(())
            }
        }
    }

    /// The watches may be behind what the plugin acted on, so the API server has the last word.
    async fn confirm_and_remove(
        &self,
        member: Option<Rc<Member>>,
        pod: &Pod,
        scan: &Scan,
    ) -> Result<()> {
        let current = self.cluster.pod(&pod.namespace, &pod.name).await?;
        let Some((pod, role)) = current.filter(|(current, _)| current.uid == pod.uid) else {
            self.forget(&pod.uid).await;
            return Ok(());
        };
        if self.unless_excluded(&pod, role) == Role::Ambient {
            return Ok(());
        }
        let pod = Rc::new(pod);
        let member = match member {
            None if pod.mark.is_none() => return Ok(()),
            None if is_marked(&pod) => {
                Some(Member::found(pod.clone(), self.find(&pod, scan)?).into())
            }
            member => member,
        };
        self.remove(member, &pod).await
    }

    fn find(&self, pod: &Pod, scan: &Scan) -> Result<Netns> {
        let processes = scan.get_or_init(|| Processes::scan(&self.settings.proc_dir));
        let processes = processes.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        processes.netns(&pod.uid, self.node_netns.id).context("none of its processes was found")
    }
}
