//! The numbers of the fields that `api`'s types read, under their names in JSON.
//!
//! A debug build panics when a type asks for a field that is missing here.

use mizzen_api::Kind;

use self::Shape::{Flag, Map, Message, Number, NumberOrText, Text, Time};

pub(in crate::cluster) type Schema = &'static [Field];

#[derive(Clone, Copy)]
pub(in crate::cluster) struct Field {
    pub(super) number: u32,
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    pub(super) presence: Presence,
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Text,
    Number,
    Flag,
    Time,
    NumberOrText,
    /// Of strings.
    Map,
    Message(Schema),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    /// Protobuf has it even when it is empty, and JSON does not.
    UnlessEmpty,
    AsSent,
    Repeated,
}

pub(in crate::cluster) fn of(kind: Kind) -> Option<Schema> {
    match kind {
        Kind::Pod => Some(POD),
        Kind::Service => Some(SERVICE),
        Kind::EndpointSlice => Some(ENDPOINT_SLICE),
        Kind::Node => Some(NODE),
        _ => None,
    }
}

const fn field(number: u32, name: &'static str, shape: Shape) -> Field {
    Field { number, name, shape, presence: Presence::UnlessEmpty }
}

const fn kept(number: u32, name: &'static str, shape: Shape) -> Field {
    Field { number, name, shape, presence: Presence::AsSent }
}

const fn repeated(number: u32, name: &'static str, shape: Shape) -> Field {
    Field { number, name, shape, presence: Presence::Repeated }
}

const METADATA: Field = kept(1, "metadata", Message(OBJECT_META));

const OBJECT_META: Schema = &[
    field(1, "name", Text),
    field(2, "generateName", Text),
    field(3, "namespace", Text),
    field(5, "uid", Text),
    field(6, "resourceVersion", Text),
    field(7, "generation", Number),
    field(8, "creationTimestamp", Time),
    field(9, "deletionTimestamp", Time),
    repeated(11, "labels", Map),
    repeated(12, "annotations", Map),
    repeated(13, "ownerReferences", Message(OWNER)),
];

const OWNER: Schema = &[kept(1, "kind", Text), kept(3, "name", Text), kept(6, "controller", Flag)];

const POD: Schema =
    &[METADATA, kept(2, "spec", Message(POD_SPEC)), kept(3, "status", Message(POD_STATUS))];

const POD_SPEC: Schema = &[
    repeated(2, "containers", Message(CONTAINER)),
    field(8, "serviceAccountName", Text),
    field(10, "nodeName", Text),
    field(11, "hostNetwork", Flag),
    field(16, "hostname", Text),
    field(17, "subdomain", Text),
    repeated(20, "initContainers", Message(CONTAINER)),
];

const CONTAINER: Schema = &[
    kept(1, "name", Text),
    field(2, "image", Text),
    repeated(4, "args", Text),
    repeated(6, "ports", Message(CONTAINER_PORT)),
    repeated(7, "env", Message(&[kept(1, "name", Text), field(2, "value", Text)])),
    kept(24, "restartPolicy", Text),
];

const CONTAINER_PORT: Schema =
    &[field(1, "name", Text), kept(3, "containerPort", Number), field(4, "protocol", Text)];

const POD_STATUS: Schema = &[
    field(1, "phase", Text),
    repeated(2, "conditions", Message(&[kept(1, "type", Text), kept(2, "status", Text)])),
    field(6, "podIP", Text),
    repeated(12, "podIPs", Message(&[kept(1, "ip", Text)])),
];

const SERVICE: Schema =
    &[METADATA, kept(2, "spec", Message(SERVICE_SPEC)), kept(3, "status", Message(SERVICE_STATUS))];

const SERVICE_SPEC: Schema = &[
    repeated(1, "ports", Message(SERVICE_PORT)),
    repeated(2, "selector", Map),
    field(3, "clusterIP", Text),
    field(4, "type", Text),
    repeated(5, "externalIPs", Text),
    field(10, "externalName", Text),
    field(13, "publishNotReadyAddresses", Flag),
    repeated(18, "clusterIPs", Text),
    repeated(19, "ipFamilies", Text),
    kept(22, "internalTrafficPolicy", Text),
    kept(23, "trafficDistribution", Text),
];

const SERVICE_PORT: Schema = &[
    field(1, "name", Text),
    field(2, "protocol", Text),
    kept(3, "port", Number),
    kept(4, "targetPort", NumberOrText),
    field(5, "nodePort", Number),
    kept(6, "appProtocol", Text),
];

const SERVICE_STATUS: Schema = &[
    kept(1, "loadBalancer", Message(&[repeated(1, "ingress", Message(INGRESS))])),
    repeated(2, "conditions", Message(CONDITION)),
];

const INGRESS: Schema = &[field(1, "ip", Text), field(2, "hostname", Text)];

const CONDITION: Schema = &[
    kept(1, "type", Text),
    kept(2, "status", Text),
    field(3, "observedGeneration", Number),
    kept(5, "reason", Text),
    kept(6, "message", Text),
];

const ENDPOINT_SLICE: Schema = &[
    METADATA,
    repeated(2, "endpoints", Message(ENDPOINT)),
    repeated(3, "ports", Message(ENDPOINT_PORT)),
    kept(4, "addressType", Text),
];

const ENDPOINT: Schema = &[
    repeated(1, "addresses", Text),
    kept(2, "conditions", Message(ENDPOINT_CONDITIONS)),
    kept(4, "targetRef", Message(REFERENCE)),
];

const ENDPOINT_CONDITIONS: Schema =
    &[kept(1, "ready", Flag), kept(2, "serving", Flag), kept(3, "terminating", Flag)];

const REFERENCE: Schema = &[
    field(1, "kind", Text),
    field(2, "namespace", Text),
    field(3, "name", Text),
    field(4, "uid", Text),
];

const ENDPOINT_PORT: Schema =
    &[kept(1, "name", Text), kept(2, "protocol", Text), kept(3, "port", Number)];

const NODE: Schema = &[METADATA, kept(3, "status", Message(NODE_STATUS))];

const NODE_STATUS: Schema = &[
    repeated(5, "addresses", Message(&[kept(1, "type", Text), kept(2, "address", Text)])),
    kept(7, "nodeInfo", Message(&[kept(7, "kubeletVersion", Text)])),
];
