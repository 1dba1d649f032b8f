//! The CA's metrics, under istiod's names.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use time::OffsetDateTime;

use crate::authority::Authority;

#[derive(Default)]
pub(super) struct Metrics {
    pub(super) requests: Counter,
    pub(super) issued: Counter,
    pub(super) unauthenticated: Counter,
    pub(super) bad_requests: Counter,
    pub(super) unsigned: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Metrics {
    pub(super) fn register(&self, authority: Arc<Authority>, registry: &mut Registry) {
        for (name, help, counter) in [
            ("csr", "Certificate requests", &self.requests),
            ("success_cert_issuance", "Certificates issued", &self.issued),
            ("authentication_failure", "Callers and impersonations refused", &self.unauthenticated),
            ("csr_parsing_err", "Requests whose CSR was unusable", &self.bad_requests),
        ] {
            registry.register(format!("citadel_server_{name}_count"), help, counter.clone());
        }
        let help = "Requests of known callers that got no certificate";
        registry.register("citadel_server_csr_sign_err_count", help, self.unsigned.clone());
        registry.register_collector(Box::new(Expiries(authority)));
    }
}

/// Read at each scrape, since the signer can be replaced.
#[derive(Debug)]
struct Expiries(Arc<Authority>);

impl Collector for Expiries {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (signer, now) = (self.0.signer(), OffsetDateTime::now_utc().unix_timestamp());
        let of_chain = (!signer.intermediates().is_empty()).then(|| signer.expiry());
        for (name, subject, expiry) in [
            ("root_cert", "the first root", signer.trust().expiry()),
            ("cert_chain", "the intermediate that signs", of_chain),
        ] {
            let Some(expiry) = expiry.map(OffsetDateTime::unix_timestamp) else { continue };
            for (unit, help, value) in
                [("timestamp", "Unix time when", expiry), ("seconds", "Time until", expiry - now)]
            {
                let name = format!("citadel_server_{name}_expiry_{unit}");
                let (help, gauge) = (format!("{help} {subject} expires."), ConstGauge::new(value));
                gauge.encode(encoder.encode_descriptor(
                    &name,
                    &help,
                    None,
                    gauge.metric_type(),
                )?)?;
            }
        }
        Ok(())
    }
}
