//! The workload that a pod belongs to.

/// The kind and name of what made a pod's controller. Only the nearest owner is named on a pod, so
/// the one above is guessed from how that was named. `label` reads the pod's labels.
pub fn owner_above<'a>(
    kind: &str,
    name: &'a str,
    label: impl Fn(&str) -> Option<&'a str>,
) -> Option<(&'static str, &'a str)> {
    let label = |key: &str| label(key).filter(|value| !value.is_empty());
    match kind {
        "ReplicaSet" => {
            [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")]
                .into_iter()
                .find_map(|(above, key)| Some((above, name.strip_suffix(label(key)?)?)))
                .map(|(above, rest)| (above, rest.strip_suffix('-').unwrap_or(name)))
        }
        "ReplicationController" => Some(("DeploymentConfig", label("deploymentconfig")?)),
        "Job" => name.rsplit_once('-').and_then(|(cron_job, time)| {
            let is_time =
                (8..=10).contains(&time.len()) && time.bytes().all(|byte| byte.is_ascii_digit());
            (is_time && !cron_job.is_empty()).then_some(("CronJob", cron_job))
        }),
        _ => None,
    }
}
