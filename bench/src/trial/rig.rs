//! The moving parts of a trial: a control plane, its proxies, and the mesh as it changes.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use mizzen_testbed::ControlPlane;
use mizzen_testbed::control_plane::Launch;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::floor::Script;
use crate::mesh::{ChangeKind, Mesh, ROOT_NAMESPACE, Subject};
use crate::meter::Meter;
use crate::options::Contender;
use crate::proxy::{Client, Ledger, Slot};
use crate::stage::Stage;
use crate::store::{Store, Write};

/// The ledger keeps its own times, so this is no part of any delay.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// istiod may send clusters again after the proxies are right, and they then warm again.
const MOST_RELAPSES: usize = 5;

pub(super) struct Rig<'a> {
    stage: &'a Stage<'a>,
    launch: Launch,
    /// Only the floor has one.
    script: Option<Script>,
    /// One for each cluster.
    stores: Vec<Store>,
    mesh: Mesh,
    changed: BTreeSet<Subject>,
    pub ledger: Arc<Mutex<Ledger>>,
}

pub(super) struct Running {
    plane: ControlPlane,
    proxies: JoinSet<()>,
    pub meter: Meter,
}

impl<'a> Rig<'a> {
    pub(super) async fn new(
        stage: &'a Stage<'a>,
        contender: Contender,
        binary: &Path,
    ) -> Result<Self> {
        let (variable, value) = stage.multi_network();
        let mut launch = ControlPlane::discovery(binary, stage.cluster())
            .env(variable, value)
            .env("PILOT_ENABLE_AMBIENT", stage.mesh.is_ambient().to_string());
        let mut script = None;
        match contender {
            Contender::IstiodDefault | Contender::Mizzen => {}
            Contender::IstiodTuned => {
                launch = launch
                    .env("PILOT_DEBOUNCE_AFTER", "1ms")
                    .env("PILOT_MAX_REQUESTS_PER_SECOND", "10000");
            }
            Contender::Floor => {
                let identity =
                    stage.bed.write("floor/identity.pem", stage.authority.server_identity()?)?;
                let path = stage.bed.path("floor/script");
                launch = launch.env("FLOOR_IDENTITY", identity).env("FLOOR_SCRIPT", &path);
                for remote in &stage.clusters[1..] {
                    launch = launch.args(["--remote".as_ref(), remote.kubeconfig().as_os_str()]);
                }
                script = Some(Script::create(&path)?);
            }
        }
        let mut ledger = Ledger::new(stage.options.mesh.workload.proxy_kind(), stage.clients.len());
        ledger.expect(&stage.mesh, stage.mesh.subjects());
        Ok(Self {
            stage,
            launch,
            script,
            stores: try_join_all(stage.clusters.iter().map(Store::connect)).await?,
            mesh: stage.mesh.clone(),
            changed: BTreeSet::new(),
            ledger: Arc::new(Mutex::new(ledger)),
        })
    }

    pub(super) fn clients(&self) -> &'a [Client] {
        &self.stage.clients
    }

    /// Does the generator's part of a launch beforehand, and returns all that has to be delivered.
    pub(super) fn prepare_launch(&mut self, clients: &[Client]) -> Result<Vec<Slot>> {
        let mut ledger = self.ledger.lock();
        clients.iter().for_each(|client| ledger.doubt(client.index));
        let slots = ledger.slots();
        if let Some(script) = &mut self.script {
            script.restart(self.stage.options.mesh.workload.proxy_kind().types())?;
            script.append(ledger.owed(&slots))?;
        }
        Ok(slots)
    }

    /// Lets every proxy in at the moment of readiness, as a Service would. Left to their own
    /// backoff they would add up to 15 s of chance to the time.
    pub(super) async fn launch(&self, clients: &[Client]) -> Result<Running> {
        let plane = self.launch.start(self.stage.bed).await?;
        let meter = Meter::of(plane.process.id())?;
        let mut running = Running { plane, proxies: JoinSet::new(), meter };
        for client in clients.iter().take(self.stage.options.stalled).cloned() {
            running.proxies.spawn(async {
                let Err(error) = client.stall().await;
                eprintln!("    warning: a proxy that was to stall did not connect: {error:#}");
            });
        }
        self.connect(&mut running, clients);
        Ok(running)
    }

    pub(super) async fn stop(&self, mut running: Running) -> Result<()> {
        running.proxies.shutdown().await;
        if self.stage.options.graceful {
            return running.plane.terminate().await;
        }
        running.plane.process.kill();
        Ok(())
    }

    pub(super) fn connect(&self, running: &mut Running, clients: &[Client]) {
        for client in clients {
            running.proxies.spawn(client.clone().run(self.ledger.clone()));
        }
    }

    /// Returns when the write began, and what it should alter in the proxies.
    pub(super) async fn change(&mut self, kind: ChangeKind) -> Result<(Instant, Vec<Slot>)> {
        let subjects = self.mesh.change(kind)?;
        self.changed.extend(&subjects);
        let writes = Write::by_cluster(&subjects, &self.mesh, &self.mesh);
        let slots = self.ledger.lock().expect(&self.mesh, subjects);
        if let Some(script) = &mut self.script {
            script.append(self.ledger.lock().owed(&slots))?;
        }
        let written = Instant::now();
        self.write(writes).await?;
        Ok((written, slots))
    }

    async fn write(&mut self, by_cluster: Vec<Vec<Result<Write>>>) -> Result<()> {
        let stores = self.stores.iter_mut().zip(by_cluster);
        try_join_all(stores.map(|(store, writes)| store.write(writes))).await.map(drop)
    }

    /// For a settled ledger, how long after `since` the last proxy held `slots`, if any had to.
    pub(super) fn delay(&self, since: Instant, slots: &[Slot]) -> Option<Duration> {
        self.ledger.lock().settled_at(slots)?.checked_duration_since(since)
    }

    pub(super) async fn until_settled(&self, running: &Running) -> Result<()> {
        let patience = Duration::from_secs(self.stage.options.patience_seconds.into());
        let began = Instant::now();
        while !self.ledger.lock().is_settled() {
            // This fails once the control plane has died.
            running.meter.peak_memory()?;
            ensure!(
                began.elapsed() < patience,
                "after {patience:?}, {}",
                self.ledger.lock().complaint()
            );
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Waits until the proxies are right and the control plane has finished what follows from that.
    pub(super) async fn until_quiet(&self, running: &Running) -> Result<()> {
        for _ in 0..MOST_RELAPSES {
            self.until_settled(running).await?;
            if !running.meter.until_quiet().await? {
                eprintln!("    warning: the control plane does not go quiet");
            }
            let ledger = self.ledger.lock();
            if ledger.is_settled() {
                return Ok(());
            }
            eprintln!("    warning: the proxies were right, but then {}", ledger.complaint());
        }
        bail!("the proxies do not stay right")
    }

    /// Undoes every change, so that the next control plane meets the same objects.
    pub(super) async fn restore_mesh(mut self) -> Result<()> {
        let original = &self.stage.mesh;
        let differing =
            self.changed.iter().filter(|&&subject| original.has(subject) || self.mesh.has(subject));
        let writes = Write::by_cluster(&Vec::from_iter(differing.copied()), original, &self.mesh);
        self.write(writes).await?;
        // A control plane that was killed would hold its locks for half of the next one's trial.
        let client = self.stage.cluster().client();
        let lease =
            ApiResource::from_gvk(&GroupVersionKind::gvk("coordination.k8s.io", "v1", "Lease"));
        let leases = Api::<DynamicObject>::namespaced_with(client, ROOT_NAMESPACE, &lease);
        leases.delete_collection(&Default::default(), &Default::default()).await?;
        try_join_all(self.stores.iter().map(Store::until_cached)).await.map(drop)
    }
}
