//! The fields of mesh config's `ProxyConfig` message, in the order of its definition.

use self::Type::*;

pub(crate) type Fields = &'static [(&'static str, Type)];

pub(crate) enum Type {
    Text,
    Flag,
    Integer,
    Fraction,
    Duration,
    Choice(&'static [&'static str]),
    /// A wrapper message, whose zero differs from its absence.
    Wrapped(&'static Type),
    /// A member of a `oneof`, of which the same holds.
    OneOf(&'static Type),
    List(&'static Type),
    Map(&'static Type),
    Message(Fields),
}

const SWITCH: Type = Wrapped(&Flag);
const COUNT: Type = Wrapped(&Integer);
const TEXTS: Type = List(&Text);
const ADDRESS: Type = Message(&[("address", Text)]);
const DISABLED: Type = Message(&[("disabled", SWITCH)]);
const ENABLED: Type = Message(&[("enabled", SWITCH)]);
const TAG_SOURCE: Type = Message(&[("name", Text), ("defaultValue", Text)]);
const ACCELERATOR: Type = Message(&[("pollDelay", Duration), ("fallback", SWITCH)]);
const FORWARDED_CERTIFICATE: Type = Choice(&[
    "UNDEFINED",
    "SANITIZE",
    "FORWARD_ONLY",
    "APPEND_FORWARD",
    "SANITIZE_SET",
    "ALWAYS_FORWARD_ONLY",
]);

const TLS: Type = Message(&[
    ("mode", Choice(&["DISABLE", "SIMPLE", "MUTUAL", "ISTIO_MUTUAL"])),
    ("clientCertificate", Text),
    ("privateKey", Text),
    ("caCertificates", Text),
    ("credentialName", Text),
    ("subjectAltNames", TEXTS),
    ("sni", Text),
    ("insecureSkipVerify", SWITCH),
    ("caCrl", Text),
]);

const REMOTE_SERVICE: Type = Message(&[
    ("address", Text),
    ("tlsSettings", TLS),
    ("tcpKeepalive", Message(&[("probes", Integer), ("time", Duration), ("interval", Duration)])),
]);

const STACKDRIVER: Type = Message(&[
    ("debug", Flag),
    ("maxNumberOfAttributes", COUNT),
    ("maxNumberOfAnnotations", COUNT),
    ("maxNumberOfMessageEvents", COUNT),
]);
const TRACE_CONTEXT: Type =
    Choice(&["UNSPECIFIED", "W3C_TRACE_CONTEXT", "GRPC_BIN", "CLOUD_TRACE_CONTEXT", "B3"]);
const CUSTOM_TAG: Type = Message(&[
    ("literal", Message(&[("value", Text)])),
    ("environment", TAG_SOURCE),
    ("header", TAG_SOURCE),
]);
const TRACING: Type = Message(&[
    ("zipkin", ADDRESS),
    ("lightstep", Message(&[("address", Text), ("accessToken", Text)])),
    ("datadog", ADDRESS),
    ("stackdriver", STACKDRIVER),
    ("openCensusAgent", Message(&[("address", Text), ("context", List(&TRACE_CONTEXT))])),
    ("customTags", Map(&CUSTOM_TAG)),
    ("maxPathTagLength", Integer),
    ("sampling", Fraction),
    ("tlsSettings", TLS),
    ("enableIstioTags", SWITCH),
]);

const HTTP_CHECK: Type = Message(&[
    ("path", Text),
    ("port", Integer),
    ("host", Text),
    ("scheme", Text),
    ("httpHeaders", List(&Message(&[("name", Text), ("value", Text)]))),
]);
const READINESS_PROBE: Type = Message(&[
    ("initialDelaySeconds", Integer),
    ("timeoutSeconds", Integer),
    ("periodSeconds", Integer),
    ("successThreshold", Integer),
    ("failureThreshold", Integer),
    ("httpGet", HTTP_CHECK),
    ("tcpSocket", Message(&[("host", Text), ("port", Integer)])),
    ("exec", Message(&[("command", TEXTS)])),
    ("grpc", Message(&[("port", Integer), ("service", Text)])),
]);

const CERTIFICATE_DETAILS: Type = Message(&[
    ("subject", SWITCH),
    ("cert", SWITCH),
    ("chain", SWITCH),
    ("dns", SWITCH),
    ("uri", SWITCH),
]);
const HEADERS: Type = Message(&[
    ("forwardedClientCert", FORWARDED_CERTIFICATE),
    ("setCurrentClientCertDetails", CERTIFICATE_DETAILS),
    ("requestId", DISABLED),
    ("server", Message(&[("disabled", SWITCH), ("value", Text)])),
    ("attemptCount", DISABLED),
    ("envoyDebugHeaders", DISABLED),
    ("metadataExchangeHeaders", Message(&[("mode", Choice(&["UNDEFINED", "IN_MESH"]))])),
    ("preserveHttp1HeaderCase", SWITCH),
    ("xForwardedHost", ENABLED),
    ("xForwardedPort", ENABLED),
]);

const TOPOLOGY: Type = Message(&[
    ("numTrustedProxies", Integer),
    ("forwardClientCertDetails", FORWARDED_CERTIFICATE),
    ("proxyProtocol", Message(&[])),
]);
const STATS_MATCHER: Type = Message(&[
    ("inclusionPrefixes", TEXTS),
    ("inclusionSuffixes", TEXTS),
    ("inclusionRegexps", TEXTS),
]);
const SERVICE_NAMING: Type =
    Choice(&["APP_LABEL_AND_NAMESPACE", "CANONICAL_NAME_ONLY", "CANONICAL_NAME_AND_NAMESPACE"]);

pub(crate) const PROXY_CONFIG: Fields = &[
    ("configPath", Text),
    ("binaryPath", Text),
    ("serviceCluster", OneOf(&Text)),
    ("tracingServiceName", OneOf(&SERVICE_NAMING)),
    ("drainDuration", Duration),
    ("discoveryAddress", Text),
    ("discoveryRefreshDelay", Duration),
    ("zipkinAddress", Text),
    ("statsdUdpAddress", Text),
    ("envoyMetricsServiceAddress", Text),
    ("proxyAdminPort", Integer),
    ("availabilityZone", Text),
    ("controlPlaneAuthPolicy", Choice(&["NONE", "MUTUAL_TLS", "INHERIT"])),
    ("customConfigFile", Text),
    ("statNameLength", Integer),
    ("concurrency", COUNT),
    ("proxyBootstrapTemplatePath", Text),
    ("interceptionMode", Choice(&["REDIRECT", "TPROXY", "NONE"])),
    ("tracing", TRACING),
    ("sds", Message(&[("enabled", Flag), ("k8sSaJwtPath", Text)])),
    ("envoyAccessLogService", REMOTE_SERVICE),
    ("envoyMetricsService", REMOTE_SERVICE),
    ("proxyMetadata", Map(&Text)),
    ("runtimeValues", Map(&Text)),
    ("statusPort", Integer),
    ("extraStatTags", TEXTS),
    ("gatewayTopology", TOPOLOGY),
    ("terminationDrainDuration", Duration),
    ("meshId", Text),
    ("readinessProbe", READINESS_PROBE),
    ("proxyStatsMatcher", STATS_MATCHER),
    ("holdApplicationUntilProxyStarts", SWITCH),
    ("caCertificatesPem", TEXTS),
    ("image", Message(&[("imageType", Text)])),
    ("privateKeyProvider", Message(&[("cryptomb", ACCELERATOR), ("qat", ACCELERATOR)])),
    ("proxyHeaders", HEADERS),
    ("fileFlushInterval", Duration),
    ("fileFlushMinSizeKb", Integer),
    ("statsCompression", SWITCH),
];
