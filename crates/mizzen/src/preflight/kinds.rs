//! The kinds that istiod acts on and Mizzen does not.

pub(super) struct Unread {
    pub(super) group: &'static str,
    pub(super) name: &'static str,
    pub(super) plural: &'static str,
    pub(super) loss: &'static str,
}

pub(super) fn unread() -> impl Iterator<Item = Unread> {
    std::iter::once(Unread {
        group: "gateway.networking.x-k8s.io",
        name: "XBackendTrafficPolicy",
        plural: "xbackendtrafficpolicies",
        loss: "it is not applied",
    })
}
