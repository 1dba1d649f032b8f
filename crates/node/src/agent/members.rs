//! Putting one pod in the ambient mesh, and taking it out. The caller holds the pod's turn.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::Agent;
use crate::capture::{ambient, istio};
use crate::netns::Netns;
use crate::pod::{Mark, Options, Pod, Role};
use crate::zds::Order;

/// ztunnel closes a pod's connections just after it answers a delete. With the rules gone, their
/// other ends would never hear of that.
const CLOSING: Duration = Duration::from_millis(200);

pub(super) struct Member {
    /// As it was last read or written, which may be ahead of the watch.
    pub(super) pod: RefCell<Rc<Pod>>,
    pub(super) netns: Rc<Netns>,
    /// The runtime's ID, unless the pod was found running.
    pub(super) sandbox: Option<String>,
    addresses: Vec<IpAddr>,
    /// What the pod's status said at the time, which may be an earlier sandbox's.
    reported: Vec<IpAddr>,
    /// What its rules were made from.
    applied: RefCell<Option<Options>>,
    /// It may have istio-cni's rules.
    is_inherited: Cell<bool>,
}

impl Member {
    pub(super) fn new(pod: Rc<Pod>, netns: Netns, sandbox: String, addresses: Vec<IpAddr>) -> Self {
        let found = Self::found(pod, netns);
        Self { sandbox: Some(sandbox), addresses, is_inherited: false.into(), ..found }
    }

    pub(super) fn found(pod: Rc<Pod>, netns: Netns) -> Self {
        Self {
            netns: netns.into(),
            sandbox: None,
            addresses: pod.addresses.clone(),
            reported: pod.addresses.clone(),
            applied: None.into(),
            is_inherited: pod.mark.is_some().into(),
            pod: pod.into(),
        }
    }

    /// Whether the pod has addresses that were not known, and so perhaps another sandbox.
    pub(super) fn is_outdated(&self, pod: &Pod) -> bool {
        pod.addresses != self.reported
            && pod.addresses.iter().any(|address| !self.addresses.contains(address))
    }

    pub(super) fn has_rules(&self) -> bool {
        self.applied.borrow().is_some()
    }

    pub(super) fn has_rules_for(&self, pod: &Pod) -> bool {
        self.applied.borrow().as_ref() == Some(&pod.options) && !self.is_inherited.get()
    }
}

/// Whether the pod has been in the mesh, and may still be running.
pub(super) fn is_marked(pod: &Pod) -> bool {
    pod.mark.is_some() && !pod.has_ended && !pod.is_on_host_network
}

impl Agent {
    pub(super) fn member(&self, uid: &str) -> Option<Rc<Member>> {
        self.members.borrow().get(uid).cloned()
    }

    pub(super) fn admit(&self, member: Member) -> Rc<Member> {
        let uid = member.pod.borrow().uid.clone();
        let member = Rc::new(member);
        self.stopped.borrow_mut().remove(&uid);
        self.members.borrow_mut().insert(uid, member.clone());
        member
    }

    pub(super) fn role(&self, pod: &Pod) -> Role {
        self.unless_excluded(pod, pod.role(self.view.is_ambient(&pod.namespace)))
    }

    pub(super) fn unless_excluded(&self, pod: &Pod, role: Role) -> Role {
        if self.settings.exclude_namespaces.contains(&pod.namespace) { Role::Outside } else { role }
    }

    /// Does whatever is left to do, so it can be repeated.
    pub(super) async fn enrol(&self, member: &Member, pod: Rc<Pod>) -> Result<()> {
        member.pod.replace(pod.clone());
        let probed = self.sync_probes();
        let add = self.ztunnels.add(pod.clone(), member.netns.clone());
        // A running pod's traffic must first have somewhere to go. If it has not, it stops: it
        // does not go around the mesh.
        let (served, captured) = match member.sandbox {
            Some(_) => tokio::join!(add, self.capture(member, &pod)),
            None => (add.await, self.capture(member, &pod).await),
        };
        captured?;
        let disowned = self.remove_istios_rules(member).await;
        served.and(probed)?;
        if pod.mark != Some(Mark::Enabled) {
            member.pod.replace(self.cluster.mark(&pod, Some(Mark::Enabled)).await?.into());
            self.metrics.enrolments.inc();
            tracing::info!(%pod, "enrolled");
        }
        disowned
    }

    async fn capture(&self, member: &Member, pod: &Pod) -> Result<()> {
        if member.applied.borrow().as_ref() != Some(&pod.options) {
            if let Err(slip) = ambient::validate(&pod.options) {
                tracing::warn!(%pod, "{slip}, and is ignored");
            }
            let captures_dns = self.settings.dns_capture;
            ambient::apply(&member.netns, &pod.options, &member.addresses, captures_dns).await?;
            member.applied.replace(Some(pod.options.clone()));
        }
        Ok(())
    }

    /// Capture ends before the annotation goes, so that an agent which starts in between finishes the job.
    pub(super) async fn remove(&self, member: Option<Rc<Member>>, pod: &Pod) -> Result<()> {
        if let Some(member) = &member {
            member.applied.take();
            ambient::release(&member.netns).await?;
            self.remove_istios_rules(member).await?;
        }
        if pod.mark.is_some() {
            self.cluster.mark(pod, None).await?;
        }
        self.ztunnels.retain(|uid| uid != pod.uid).await;
        if let Some(member) = &member {
            tokio::time::sleep(CLOSING).await;
            ambient::remove(&member.netns).await?;
        }
        self.members.borrow_mut().remove(&pod.uid);
        self.metrics.removals.inc();
        tracing::info!(%pod, "removed from the mesh");
        Ok(())
    }

    /// For a pod whose sandbox is gone. Holding its namespace would keep that alive.
    pub(super) async fn forget(&self, gone: &str) {
        self.members.borrow_mut().remove(gone);
        self.ztunnels.retain(|uid| uid != gone).await;
    }

    async fn remove_istios_rules(&self, member: &Member) -> Result<()> {
        if member.is_inherited.get() {
            istio::remove(&member.netns, &self.settings.state_dir).await?;
            member.is_inherited.set(false);
        }
        Ok(())
    }

    /// The pods that are marked as in the mesh, but whose namespaces have not been found.
    pub(super) fn unfound(&self) -> Vec<Rc<Pod>> {
        let mut pods = self.view.pods();
        let (members, stopped) = (self.members.borrow(), self.stopped.borrow());
        pods.retain(|pod| {
            is_marked(pod) && !members.contains_key(&pod.uid) && !stopped.contains_key(&pod.uid)
        });
        pods
    }

    pub(super) fn snapshot(&self) -> Vec<Order> {
        let members = self.members.borrow();
        let added =
            members.values().map(|it| Order::Add(it.pod.borrow().clone(), it.netns.clone()));
        added.chain(self.unfound().iter().map(|pod| Order::Keep(pod.uid.clone()))).collect()
    }

    pub(super) fn sync_probes(&self) -> Result<()> {
        let (members, unfound) = (self.members.borrow(), self.unfound());
        let known = members.values().flat_map(|member| &member.addresses);
        let addresses = known.chain(unfound.iter().flat_map(|pod| &pod.addresses));
        self.probes.sync(&self.node_netns, addresses.copied().collect())
    }
}
