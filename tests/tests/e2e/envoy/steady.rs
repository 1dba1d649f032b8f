//! Requests that keep flowing in the background, of which none may fail.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use mizzen_testbed::{Host, wait};
use tokio::{sync::watch, task::JoinSet, time::sleep};

use super::{
    application::CALLER_HEADER,
    mesh::{SERVICE_ADDRESS, connect},
};

const PAUSE: Duration = Duration::from_millis(10);

/// What one loop of requests has met so far.
#[derive(Default)]
struct Progress {
    answered: usize,
    last_answer: String,
    failure: Option<String>,
}

/// Each client has two loops: one connects for every request, and one keeps a single connection.
pub(super) struct Traffic {
    progress: Vec<watch::Receiver<Progress>>,
    _loops: JoinSet<()>,
}

impl Traffic {
    pub(super) fn start(clients: impl IntoIterator<Item = Arc<Host>>) -> Self {
        Self::with_pause(clients, PAUSE)
    }

    pub(super) fn with_pause(
        clients: impl IntoIterator<Item = Arc<Host>>,
        pause: Duration,
    ) -> Self {
        let (mut progress, mut loops) = (Vec::new(), JoinSet::new());
        for client in clients {
            for keeps_alive in [false, true] {
                let (client, (sender, receiver)) =
                    (client.clone(), watch::channel(Progress::default()));
                progress.push(receiver);
                loops.spawn(async move {
                    if let Err(error) = keep_asking(&client, keeps_alive, pause, &sender).await {
                        let failure =
                            format!("{} (keep-alive: {keeps_alive}): {error:#}", client.address);
                        sender.send_modify(|progress| progress.failure = Some(failure));
                    }
                });
            }
        }
        Self { progress, _loops: loops }
    }

    /// Waits until each loop has had a new answer from `version`. Fails if a request has been lost.
    pub(super) async fn until_answered_by(&self, version: &str) -> Result<()> {
        let before = Vec::from_iter(self.progress.iter().map(|it| it.borrow().answered));
        for (mut progress, before) in self.progress.iter().cloned().zip(before) {
            let has_ended = |now: &Progress| {
                now.failure.is_some() || (now.answered > before && now.last_answer == version)
            };
            let what = format!("{version} to answer");
            if let Some(failure) = &wait::once(&what, progress.wait_for(has_ended)).await??.failure
            {
                bail!("a request was lost by {failure}");
            }
        }
        Ok(())
    }

    /// Ends after a last answer from `version`, and gives the number of all answers.
    pub(super) async fn stop(self, version: &str) -> Result<usize> {
        self.until_answered_by(version).await?;
        Ok(self.answered())
    }

    pub(super) fn answered(&self) -> usize {
        self.progress.iter().map(|progress| progress.borrow().answered).sum()
    }
}

/// Ends only in failure.
async fn keep_asking(
    client: &Host,
    keeps_alive: bool,
    pause: Duration,
    progress: &watch::Sender<Progress>,
) -> Result<()> {
    let address = (SERVICE_ADDRESS, 80).into();
    let mut connection = connect(client, address).await?;
    loop {
        let reply = connection.get("server", "/", &[]).await?;
        let was_mutual_tls = reply.header(CALLER_HEADER).contains("URI=spiffe://");
        ensure!(reply.status == 200 && was_mutual_tls, "{reply:?}");
        progress.send_modify(|progress| {
            progress.answered += 1;
            progress.last_answer = reply.body;
        });
        sleep(pause).await;
        if !keeps_alive {
            connection = connect(client, address).await?;
        }
    }
}
