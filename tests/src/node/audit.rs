//! What pods ask of the API server, from its audit log.

use std::fs;

use anyhow::Result;
use serde_json::Value;

use super::Node;
use crate::{Bed, Program};

const LOG: &str = "api-server/audit.log";
const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, userGroups: ['system:serviceaccounts']}]
";

#[derive(Debug)]
pub struct ApiCall {
    pub verb: String,
    pub uri: String,
    pub is_forbidden: bool,
}

pub(super) fn enable(api_server: Program, bed: &Bed) -> Result<Program> {
    Ok(api_server
        .flag("--audit-policy-file", bed.write("api-server/audit.yaml", POLICY)?)
        .flag("--audit-log-path", bed.path(LOG)))
}

impl Node<'_> {
    /// Every call that a service account has made so far.
    pub fn api_calls(&self, namespace: &str, account: &str) -> Result<Vec<ApiCall>> {
        let user = format!("system:serviceaccount:{namespace}:{account}");
        let mut calls = Vec::new();
        let log = fs::read_to_string(self.bed.path(LOG))?;
        // The last line may be half written.
        for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let event: Value = serde_json::from_str(line)?;
            let text = |field: &str| event[field].as_str().unwrap_or_default().to_owned();
            if event["user"]["username"] == user {
                let is_forbidden =
                    event["annotations"]["authorization.k8s.io/decision"] == "forbid";
                calls.push(ApiCall { verb: text("verb"), uri: text("requestURI"), is_forbidden });
            }
        }
        Ok(calls)
    }
}
