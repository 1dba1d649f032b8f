//! Answers the plugin.

use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::Agent;
use super::members::Member;
use crate::call::{Call, Command, PodName, Reply};
use crate::capture::{ambient, sidecar};
use crate::cluster;
use crate::netns::Netns;
use crate::pod::{Pod, Role};
use crate::socket::Socket;

impl Agent {
    pub(super) async fn answer(&self, socket: Socket) {
        let exchange = async {
            let (message, file) = socket.receive().await?;
            let call: Call = serde_json::from_slice(&message)?;
            let reply: Reply = self.carry_out(&call, file).await.map_err(|it| format!("{it:#}"));
            if let Err(refusal) = &reply {
                self.metrics.failures.inc();
                tracing::warn!(pod = %call.pod, "refused the plugin: {refusal}");
            }
            anyhow::Ok(socket.send(&serde_json::to_vec(&reply)?, None).await?)
        };
        if let Err(error) = exchange.await {
            tracing::warn!("a call from the plugin broke off: {error:#}");
        }
        self.changed.notify_one();
    }

    async fn carry_out(&self, call: &Call, file: Option<OwnedFd>) -> Result<()> {
        let started = Instant::now();
        let netns = file.map(|file| Netns::new(file.into())).transpose()?;
        if call.command == Command::Delete {
            self.delete(call, netns).await;
            return Ok(());
        }
        let netns = netns.context("no network namespace came with the call")?;
        if call.command == Command::Check {
            return self.check(&netns).await;
        }
        let (pod, role) = self.look_up(&call.pod).await?;
        if role == Role::Outside {
            return Ok(());
        }
        ensure!(netns.id != self.node_netns.id, "its network namespace is the node's");
        let _turn = self.turn(&pod.uid).await;
        let added = self.add(call, pod.clone(), role, netns).await;
        self.metrics.add_seconds.observe(started.elapsed().as_secs_f64());
        added.context("cannot put it in the mesh")
    }

    async fn look_up(&self, name: &PodName) -> Result<(Rc<Pod>, Role)> {
        let (pod, role) = match self.cluster.pod(&name.namespace, &name.name).await {
            Ok(found) => cluster::the_same(name, found).map(|(pod, role)| (pod.into(), role))?,
            // While the API server is down, a pod that has run before can start again.
            Err(error) => {
                let pod = name.uid.as_ref().and_then(|uid| self.view.pod(uid));
                let pod = pod.ok_or(error).context("cannot tell whether it belongs in the mesh")?;
                (pod.clone(), self.role(&pod))
            }
        };
        let role = self.unless_excluded(&pod, role);
        Ok((pod, role))
    }

    async fn add(&self, call: &Call, pod: Rc<Pod>, role: Role, netns: Netns) -> Result<()> {
        if let Role::Sidecar(proxy) = role {
            sidecar::apply(&netns, &pod.options, &call.addresses, proxy).await?;
            self.sidecars.borrow_mut().insert(pod.uid.clone());
            tracing::info!(%pod, "captured for its sidecar");
            return Ok(());
        }
        ambient::validate(&pod.options)?;
        let is_repeat = self.member(&pod.uid).is_some_and(|member| member.netns.id == netns.id);
        let member = Member::new(pod.clone(), netns, call.sandbox.clone(), call.addresses.clone());
        let enrolled = self.enrol(&self.admit(member), pod.clone()).await;
        // The runtime gives up this sandbox, so it must not be enrolled later.
        if enrolled.is_err() && !is_repeat {
            self.forget(&pod.uid).await;
        }
        enrolled
    }

    /// CRI-O replaces a sandbox that fails this, so it fails only where that would help.
    async fn check(&self, netns: &Netns) -> Result<()> {
        let Some(uid) = self.member_where(|member| member.netns.id == netns.id) else {
            return Ok(());
        };
        let _turn = self.turn(&uid).await;
        match self.member(&uid) {
            Some(member) if member.has_rules() => ambient::check(&member.netns).await,
            _ => Ok(()),
        }
    }

    fn member_where(&self, is_meant: impl Fn(&Member) -> bool) -> Option<String> {
        self.members.borrow().iter().find(|(_, member)| is_meant(member)).map(|it| it.0.clone())
    }

    /// The runtime may delete an old sandbox after it has added the pod's new one.
    async fn delete(&self, call: &Call, netns: Option<Netns>) {
        let is_meant = |member: &Member| {
            member.sandbox.as_ref() == Some(&call.sandbox)
                || netns.as_ref().is_some_and(|netns| netns.id == member.netns.id)
        };
        if let Some(uid) = self.member_where(is_meant) {
            let _turn = self.turn(&uid).await;
            if self.member(&uid).is_some_and(|member| is_meant(&member)) {
                self.stopped.borrow_mut().insert(uid.clone(), Instant::now());
                self.forget(&uid).await;
            }
        }
    }
}
