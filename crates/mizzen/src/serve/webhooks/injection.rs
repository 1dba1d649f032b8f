//! `/inject`, and istiod's metrics for it.

use std::sync::Arc;
use std::time::Instant;

use mizzen_inject::{Injector, Submitted};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::review::{self, Refusal, Request, Verdict};

/// istiod's, after three that are nearer our times.
const BUCKETS: [f64; 11] = [0.000_25, 0.001, 0.01, 0.1, 1.0, 3.0, 5.0, 10.0, 20.0, 30.0, 60.0];

pub(super) struct Injection {
    injector: Arc<Injector>,
    requests: Counter,
    successes: Counter,
    failures: Counter,
    skips: Counter,
    seconds: Histogram,
}

impl Injection {
    pub(super) fn new(injector: Arc<Injector>, registry: &mut Registry) -> Self {
        let [requests, successes, failures, skips] = [
            ("sidecar_injection_requests", "Calls of the injection webhook"),
            ("sidecar_injection_success", "Pods that were admitted, with a sidecar or skipped"),
            ("sidecar_injection_failure", "Pods and malformed reviews that were refused"),
            ("sidecar_injection_skip", "Pods that were admitted without a sidecar"),
        ]
        .map(|(name, help)| {
            let counter = Counter::default();
            registry.register(name, help, counter.clone());
            counter
        });
        let seconds = Histogram::new(BUCKETS);
        registry.register(
            "sidecar_injection_time_seconds",
            "How long reviews took",
            seconds.clone(),
        );
        Self { injector, requests, successes, failures, skips, seconds }
    }

    pub(super) fn is_quick(&self) -> bool {
        !self.injector.has_go_templates()
    }

    pub(super) fn review(&self, path: &str, body: &[u8]) -> Result<Vec<u8>, Refusal> {
        let started = Instant::now();
        let answer = review::answer(body, |mut request| {
            self.requests.inc();
            match self.patch(path, &mut request) {
                Ok(patch) => {
                    self.successes.inc();
                    self.skips.inc_by(patch.is_none().into());
                    Verdict::Allowed { patch, warnings: Vec::new() }
                }
                Err(problem) => {
                    self.failures.inc();
                    let namespace = format!("{:.63}", request.namespace);
                    tracing::warn!(?namespace, ?problem, "a pod was refused");
                    Verdict::Denied(format!("the sidecar cannot be injected: {problem}"))
                }
            }
        });
        self.seconds.observe(started.elapsed().as_secs_f64());
        answer
    }

    fn patch(
        &self,
        path: &str,
        request: &mut Request<Submitted>,
    ) -> Result<Option<Vec<u8>>, String> {
        // A running pod's containers cannot change, should a webhook be set up to see more.
        if !matches!(
            (&*request.operation, &*request.resource.resource, request.sub_resource.as_deref()),
            ("CREATE" | "", "pods" | "", None | Some(""))
        ) {
            return Ok(None);
        }
        let pod = request.object.take().ok_or("request.object is missing")?;
        let patch = self.injector.patch(pod, &request.namespace, path);
        patch.map_err(|error| format!("{:.1000}", error.to_string()))
    }

    pub(super) fn count_refusal(&self) {
        self.requests.inc();
        self.failures.inc();
    }
}
