use std::sync::Arc;

use http::HeaderMap;
use mizzen_identity::{
    CertificateService, NodeProxies, PeerCertificate, Placement, Pod, ServiceAccount,
};
use mizzen_wire::google::protobuf::{Struct, Value, value::Kind};
use mizzen_wire::istio::v1::auth::IstioCertificateRequest;
use mizzen_wire::istio::v1::auth::istio_certificate_service_client::IstioCertificateServiceClient;
use mizzen_wire::istio::v1::auth::istio_certificate_service_server::IstioCertificateServiceServer;
use prometheus_client::registry::Registry;
use tonic::metadata::MetadataMap;
use tonic::{Code, Extensions, Request};

use crate::support::*;

const ZTUNNEL: &str = "istio-system/ztunnel";

/// A node that runs the pod `proxy-1` and the shop's cart.
struct OneNode;

#[tonic::async_trait]
impl Placement for OneNode {
    async fn shares_node(
        &self,
        _: Option<&mizzen_collections::Text>,
        _: &ServiceAccount,
        pod: &Pod,
        workload: &ServiceAccount,
    ) -> bool {
        pod.name == "proxy-1" && workload.to_string() == "shop/cart"
    }
}

struct Ca {
    local: Local,
    server: IstioCertificateServiceServer<CertificateService>,
    metrics: Registry,
}

impl Ca {
    fn new() -> Self {
        let local = Local::new();
        let proxies =
            NodeProxies { accounts: vec![ZTUNNEL.parse().unwrap()], placement: Arc::new(OneNode) };
        let service =
            CertificateService::new(authority(&ROOT), local.authenticator.clone(), proxies);
        let mut metrics = Registry::default();
        service.register_metrics(&mut metrics);
        Self { local, server: service.into_server(), metrics }
    }

    fn request(&self, account: &str, pod: Option<&str>) -> Request<IstioCertificateRequest> {
        request_with(bearing(&self.local.token(account, pod, HOUR)))
    }

    async fn leaf(&self, request: Request<IstioCertificateRequest>) -> Result<String, Code> {
        let mut client = IstioCertificateServiceClient::new(self.server.clone());
        let response = client.create_certificate(request).await.map_err(|status| status.code())?;
        Ok(response.into_inner().cert_chain.remove(0))
    }

    fn reports(&self, sample: &str) -> bool {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.metrics).unwrap();
        text.lines().any(|line| line == sample)
    }
}

fn request_with(headers: HeaderMap) -> Request<IstioCertificateRequest> {
    let message = IstioCertificateRequest { csr: csr(), ..Default::default() };
    Request::from_parts(MetadataMap::from_headers(headers), Extensions::new(), message)
}

fn impersonating(
    identity: &str,
    mut request: Request<IstioCertificateRequest>,
) -> Request<IstioCertificateRequest> {
    let value = Value { kind: Some(Kind::StringValue(identity.into())) };
    request.get_mut().metadata =
        Some(Struct { fields: [("ImpersonatedIdentity".into(), value)].into() });
    request
}

#[tokio::test]
async fn a_caller_gets_its_own_identity_and_can_renew_with_it() {
    let ca = Ca::new();
    assert_eq!(ca.leaf(request_with(HeaderMap::new())).await, Err(Code::Unauthenticated));
    let first = ca.leaf(ca.request("shop/cart", None)).await.unwrap();
    assert_eq!(names(&first), [CART]);

    let mut renewal = request_with(HeaderMap::new());
    renewal.extensions_mut().insert(PeerCertificate(der(&first).into()));
    assert_eq!(names(&ca.leaf(renewal).await.unwrap()), [CART]);
    assert!(ca.reports("citadel_server_success_cert_issuance_count_total 2"));
    assert!(ca.reports("citadel_server_authentication_failure_count_total 1"));
    assert!(ca.reports("citadel_server_csr_count_total 3"));
    let expiry = load(&ROOT).unwrap().expiry().unix_timestamp();
    assert!(ca.reports(&format!("citadel_server_root_cert_expiry_timestamp {expiry}")));
}

#[tokio::test]
async fn lifetimes_are_seconds_with_a_default_and_a_limit() {
    let ca = Ca::new();
    for (seconds, expected) in
        [(600, Ok(10)), (0, Ok(1440)), (-1, Ok(1440)), (i64::MAX, Err(Code::InvalidArgument))]
    {
        let mut request = ca.request("shop/cart", None);
        request.get_mut().validity_duration = seconds;
        assert_eq!(ca.leaf(request).await.map(|leaf| minutes(&leaf)), expected);
    }
}

#[tokio::test]
async fn a_huge_request_is_not_read() {
    let ca = Ca::new();
    let mut request = ca.request("shop/cart", None);
    request.get_mut().csr = "a".repeat(100_000);
    assert_eq!(ca.leaf(request).await, Err(Code::OutOfRange));
}

#[tokio::test]
async fn a_node_proxy_gets_the_identity_of_a_pod_on_its_node() {
    let ca = Ca::new();
    let request = impersonating(CART, ca.request(ZTUNNEL, Some("proxy-1")));
    assert_eq!(names(&ca.leaf(request).await.unwrap()), [CART]);
}

#[tokio::test]
async fn every_other_impersonation_is_refused() {
    let ca = Ca::new();
    for (account, pod, identity) in [
        ("shop/ztunnel", Some("proxy-1"), CART),
        ("istio-system/default", Some("proxy-1"), CART),
        (ZTUNNEL, None, CART),
        (ZTUNNEL, Some("proxy-2"), CART),
        (ZTUNNEL, Some("proxy-1"), "spiffe://cluster.local/ns/bank/sa/vault"),
        (ZTUNNEL, Some("proxy-1"), "spiffe://example.org/ns/shop/sa/cart"),
        (ZTUNNEL, Some("proxy-1"), &format!("{CART},istiod.istio-system.svc")),
    ] {
        let result = ca.leaf(impersonating(identity, ca.request(account, pod))).await;
        assert_eq!(result, Err(Code::Unauthenticated), "{account} {pod:?} as {identity}");
    }
    assert!(ca.reports("citadel_server_authentication_failure_count_total 7"));
    assert!(ca.reports("citadel_server_success_cert_issuance_count_total 0"));
}

#[tokio::test]
async fn requests_beyond_the_signing_slots_wait_their_turn() {
    let ca = Arc::new(Ca::new());
    let mut storm = tokio::task::JoinSet::new();
    for index in 0..200 {
        let ca = ca.clone();
        storm.spawn(async move {
            let leaf = ca.leaf(ca.request(&format!("shop/app-{index}"), None)).await.unwrap();
            assert_eq!(names(&leaf), [format!("spiffe://cluster.local/ns/shop/sa/app-{index}")]);
        });
    }
    storm.join_all().await;
    assert!(ca.reports("citadel_server_success_cert_issuance_count_total 200"));
}
