//! The kinds that istiod acts on and Mizzen does not.

const ISTIO_NETWORKING: &str = "networking.istio.io";

pub(super) struct Unread {
    pub(super) group: &'static str,
    pub(super) name: &'static str,
    pub(super) plural: &'static str,
    pub(super) loss: &'static str,
}

pub(super) fn unread() -> impl Iterator<Item = Unread> {
    [
        (
            ISTIO_NETWORKING,
            "WorkloadGroup",
            "workloadgroups",
            "its workloads are not registered or checked for health",
        ),
        (
            "gateway.networking.x-k8s.io",
            "XBackendTrafficPolicy",
            "xbackendtrafficpolicies",
            "it is not applied",
        ),
    ]
    .into_iter()
    .map(|(group, name, plural, loss)| Unread { group, name, plural, loss })
}
