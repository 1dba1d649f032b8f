//! Istio's Gateway, and the TLS settings and hosts that a Sidecar has too.

use mizzen_api::networking::is_cipher_suite;

use crate::field::{Field, distinct};
use crate::formats::{self, is_dns_label};
use crate::schema::{BOOL, Schema, TEXT, TEXTS, UINT32, choice, list, map, message};

pub(super) const SPEC: Schema = message(&[("servers", list(&SERVER)), ("selector", map(&TEXT))])
    .rule(|spec| {
        if !has_gateway_semantics(spec) {
            formats::dns_label(spec.metadata("name"));
        }
        spec.demand(&["servers"], "in a Gateway");
        let names = spec.get("servers").items().map(|server| server.get("port").get("name"));
        distinct(names, Field::text);
    });

const SERVER: Schema = message(&[
    ("name", TEXT),
    ("port", PORT.required()),
    ("bind", TEXT),
    ("hosts", list(&TEXT.rule(served_host)).required()),
    ("tls", SERVER_TLS),
    ("defaultEndpoint", TEXT),
])
.rule(server);

const PORT: Schema = message(&[
    ("number", UINT32.required()),
    ("protocol", TEXT.required().rule(formats::protocol)),
    ("name", TEXT.required()),
    ("targetPort", UINT32),
]);

fn has_gateway_semantics(field: Field<'_>) -> bool {
    field.annotation("internal.istio.io/gateway-semantics").text() == "gateway"
}

fn server(server: Field<'_>) {
    server.demand(&["hosts"], "in a server");
    let (port, bind, tls) = (server.get("port"), server.get("bind"), server.get("tls"));
    if !port.is_set() {
        return;
    }
    port.demand(&["protocol", "name"], "in a server's port");
    port.forbid(&["targetPort"], "in a Gateway");
    if formats::is_socket(bind) {
        formats::socket(bind);
        port.forbid(&["number"], "for a socket: write 0");
    } else {
        formats::optional_address(bind);
        formats::port(port.get("number"));
    }
    let protocol = port.get("protocol");
    if formats::is_tls(protocol) {
        server.demand(&["tls"], "on an HTTPS or TLS port");
        let redirect = tls.get("httpsRedirect");
        redirect.warn_if(redirect.is_filled(), "is meant for plain HTTP ports");
    } else if formats::is_http(protocol) {
        tls.get("mode").require(passes_through(tls), "must not end TLS on a plain HTTP port");
        tls.forbid(&["serverCertificate", "privateKey", "caCertificates"], "on a plain HTTP port");
    } else {
        server.forbid(&["tls"], "on a port that is not HTTP, HTTPS or TLS");
    }
}

fn served_host(field: Field<'_>) {
    let (namespace, host) = field.text().split_once('/').unwrap_or(("*", field.text()));
    if namespace != "~" || !has_gateway_semantics(field) {
        host_namespace(field, namespace);
    }
    if !(formats::is_address(host) && host.contains('.')) {
        full_host(field, host);
    }
}

pub(super) fn host_namespace(field: Field<'_>, namespace: &str) {
    let is_valid = matches!(namespace, "*" | ".") || is_dns_label(namespace);
    field.require(is_valid, "must have a namespace, `.` or `*` before its slash");
}

pub(super) fn full_host(field: Field<'_>, host: &str) {
    let is_valid = formats::is_host_pattern(host) && !formats::is_partial_wildcard(host);
    field.require(is_valid, "must have a host name, with `*` only as its first label");
    field.require(host == "*" || host.contains('.'), "must have a full host name, not a short one");
}

const MODES: [&str; 6] =
    ["PASSTHROUGH", "SIMPLE", "MUTUAL", "AUTO_PASSTHROUGH", "ISTIO_MUTUAL", "OPTIONAL_MUTUAL"];
const VERSION: Schema = choice(&["TLS_AUTO", "TLSV1_0", "TLSV1_1", "TLSV1_2", "TLSV1_3"]);
const FILES: Schema =
    message(&[("serverCertificate", TEXT), ("privateKey", TEXT), ("caCertificates", TEXT)]);
const CERTIFICATE_FIELDS: [&str; 6] = [
    "serverCertificate",
    "privateKey",
    "caCertificates",
    "tlsCertificates",
    "credentialName",
    "credentialNames",
];

pub(super) const SERVER_TLS: Schema = message(&[
    ("httpsRedirect", BOOL),
    ("mode", choice(&MODES)),
    ("serverCertificate", TEXT),
    ("privateKey", TEXT),
    ("caCertificates", TEXT),
    ("caCrl", TEXT),
    ("credentialName", TEXT),
    ("credentialNames", TEXTS.within(1, 2)),
    ("caCertCredentialName", TEXT),
    ("tlsCertificates", list(&FILES).within(1, 2)),
    ("subjectAltNames", TEXTS),
    ("verifyCertificateSpki", TEXTS),
    ("verifyCertificateHash", TEXTS),
    ("minProtocolVersion", VERSION),
    ("maxProtocolVersion", VERSION),
    ("cipherSuites", list(&TEXT.rule(cipher_suite))),
])
.rule(server_tls);

fn cipher_suite(suite: Field<'_>) {
    suite.warn_if(!is_cipher_suite(suite.text()), "is not a cipher suite that Envoy has");
}

fn passes_through(tls: Field<'_>) -> bool {
    tls.get("mode").text_or("PASSTHROUGH").ends_with("PASSTHROUGH")
}

fn server_tls(tls: Field<'_>) {
    let (mode, oldest) = (tls.get("mode").text(), tls.get("minProtocolVersion"));
    let is_old = matches!(oldest.text(), "TLSV1_0" | "TLSV1_1");
    oldest.warn_if(is_old && !tls.any_filled(&["cipherSuites"]), "needs cipherSuites that it has");
    if mode == "ISTIO_MUTUAL" {
        return tls.forbid(&CERTIFICATE_FIELDS, "with ISTIO_MUTUAL");
    }
    tls.at_most_one_of(&["credentialName", "credentialNames"]);
    if tls.get("serverCertificate").is_filled() && tls.get("privateKey").is_filled() {
        tls.forbid(&CERTIFICATE_FIELDS[3..], "with serverCertificate and privateKey");
    }
    let has_secret = tls.any_filled(&["credentialName", "credentialNames"]);
    if has_secret {
        tls.forbid(&["tlsCertificates"], "with a credential");
    }
    if passes_through(tls) {
        let has_certificates = tls.any_filled(&CERTIFICATE_FIELDS) || tls.any_filled(&["caCrl"]);
        tls.warn_if(has_certificates, "passes TLS through, so its certificates have no effect");
        if tls.get("credentialName").is_filled() {
            tls.forbid(&["caCrl"], "with credentialName");
        }
    } else if !has_secret {
        let listed = tls.get("tlsCertificates");
        for files in listed.items().chain((!listed.is_filled()).then_some(tls)) {
            files.demand(&["serverCertificate", "privateKey"], "to end TLS without a credential");
        }
        if mode == "SIMPLE" {
            tls.forbid(&["caCrl"], "with SIMPLE");
        } else {
            tls.demand(&["caCertificates"], "to check clients without a credential");
        }
    }
}
