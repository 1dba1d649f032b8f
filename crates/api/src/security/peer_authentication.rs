//! A PeerAuthentication: whether workloads accept plaintext.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::PolicySelector;
use crate::record::{Shape, Unreadable};
use crate::{Faults, Metadata, Severity};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct PeerAuthentication {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: PeerAuthenticationSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PeerAuthenticationSpec {
    pub selector: Option<PolicySelector>,
    pub mtls: MutualTls,
    pub port_level_mtls: BTreeMap<u16, MutualTls>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct MutualTls {
    pub mode: MtlsMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum MtlsMode {
    /// Inherit from the next wider level.
    #[default]
    Unset,
    Disable,
    Permissive,
    Strict,
}

impl Shape for PeerAuthentication {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        if !self.spec.port_level_mtls.is_empty()
            && PolicySelector::labels(&self.spec.selector).is_none()
        {
            faults.add(
                Severity::Warning,
                "spec.portLevelMtls",
                "port modes have no effect without a selector",
            );
        }
        Ok(())
    }

    fn stand_in(mut metadata: Metadata, spec: &Value) -> Option<Self> {
        // With part of its selector lost it may have new rivals, and must not lose to a laxer one.
        metadata.creation_timestamp = Some(Timestamp::MIN);
        let spec = PeerAuthenticationSpec {
            selector: PolicySelector::readable_part(spec),
            mtls: MutualTls { mode: MtlsMode::Strict },
            port_level_mtls: BTreeMap::new(),
        };
        Some(Self { metadata, spec })
    }
}
