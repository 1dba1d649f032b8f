//! The codes of findings. Scripts and annotations name them, so none is ever renamed.

use mizzen_api::Severity;

macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident [$($istio:literal),*];)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Code { $($variant),* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// That of most of its findings.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity),* }
            }

            /// What `istioctl analyze` calls its problems. A finding has those of them that fit it.
            pub fn istio_codes(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$(concat!("IST", $istio)),*]),* }
            }
        }
    };
}

codes! {
    Unreadable "unreadable" Error [];
    Invalid "invalid" Error ["0106"];
    UnknownField "unknown-field" Error [];
    UnknownKind "unknown-kind" Error [];
    Doubtful "doubtful" Warning ["0133"];
    Deprecated "deprecated" Warning ["0002", "0133", "0135"];
    NotHonoured "not-honoured" Warning [];
    DiffersFromIstiod "differs-from-istiod" Warning [];
    UnknownHost "unknown-host" Error ["0101", "0174"];
    UnknownPort "unknown-port" Error ["0101", "0112"];
    UnknownSubset "unknown-subset" Error ["0101"];
    UnknownGateway "unknown-gateway" Error ["0101"];
    UnknownNamespace "unknown-namespace" Warning ["0101"];
    UnusableSecret "unusable-secret" Error ["0101", "0161"];
    UnusableWaypoint "unusable-waypoint" Warning [];
    UnusableProvider "unusable-provider" Warning ["0002", "0157"];
    ShadowedRoute "shadowed-route" Warning ["0130", "0131"];
    Conflict "conflict" Warning ["0109", "0110", "0111", "0145", "0159", "0160"];
    UnmatchedSelector "unmatched-selector" Warning ["0101", "0127"];
    IneffectiveSelector "ineffective-selector" Warning ["0166", "0167"];
    EmptySubset "empty-subset" Warning ["0173"];
    HostNotInGateway "host-not-in-gateway" Warning ["0132"];
    InternalGateway "internal-gateway" Warning ["0165"];
    UnexposedPort "unexposed-port" Warning ["0162"];
    SharedCertificate "shared-certificate" Note ["0138"];
    BypassedSubsets "bypassed-subsets" Note ["0140"];
    UnverifiedClaims "unverified-claims" Error ["0149"];
    Unenforceable "unenforceable" Warning [];
    MtlsConflict "mtls-conflict" Error [];
    SystemRoots "system-roots" Note ["0128", "0129"];
    UnrestrictedKeys "unrestricted-keys" Note ["0175"];
    UndeclaredProtocol "undeclared-protocol" Note ["0118", "0150"];
    PortClash "port-clash" Warning ["0116", "0137"];
    MissingAddress "missing-address" Warning ["0133", "0134"];
    UnmatchedPatch "unmatched-patch" Warning [];
    PatchOperation "patch-operation" Warning ["0152", "0153", "0154"];
    PatchOrder "patch-order" Note ["0151", "0155"];
    InternalApi "internal-api" Note ["0133"];
    NotInjected "not-injected" Warning ["0103"];
    ImageAuto "image-auto" Error ["0146", "0147"];
    OutdatedProxy "outdated-proxy" Warning ["0158"];
    ReservedUser "reserved-user" Warning ["0144"];
    UnlabelledNamespace "unlabelled-namespace" Note ["0102", "0148"];
    RivalLabels "rival-labels" Warning ["0123"];
    UnknownAnnotation "unknown-annotation" Warning ["0108"];
    MisplacedAnnotation "misplaced-annotation" Warning ["0107"];
    InvalidAnnotation "invalid-annotation" Error ["0125"];
    OverlappingWebhooks "overlapping-webhooks" Error ["0139"];
    WebhookAddress "webhook-address" Error ["0139", "0163", "0164"];
    FailingCondition "failing-condition" Warning ["0171"];
    OldDefinition "old-definition" Warning ["0002", "0176"];
}
