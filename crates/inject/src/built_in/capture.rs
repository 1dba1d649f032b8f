//! Which traffic goes through the sidecar, told to an init container or to the CNI plugin.

use mizzen_api::capture::{
    EXCLUDED_INBOUND, EXCLUDED_OUTBOUND, EXCLUDED_RANGES, INCLUDED_INBOUND, INCLUDED_OUTBOUND,
    INCLUDED_RANGES,
};
use mizzen_api::names::annotation::INTERCEPTION_MODE;
use serde_json::{Value, json};

use super::environment::Environment;
use super::parts::{self, HEALTH_PORT, METRICS_PORT};
use crate::annotations::{
    EXCLUDE_INTERFACES, KUBEVIRT_INTERFACES, MULTUS_NETWORKS, VIRTUAL_INTERFACES,
};
use crate::derived::{with_multus_network, with_status_port};
use crate::injector::PROXY_ID;
use crate::input::Input;
use crate::pod::{CAPTURE, VALIDATION};

pub(super) struct Capture<'a> {
    input: &'a Input<'a>,
    include_ranges: &'a str,
    exclude_ranges: &'a str,
    include_inbound: &'a str,
    exclude_inbound: String,
    include_outbound: Option<&'a str>,
    exclude_outbound: Option<&'a str>,
}

impl<'a> Capture<'a> {
    pub(super) fn new(input: &'a Input<'a>) -> Self {
        let proxy = &input.config.values.global.proxy;
        let if_set = |name, configured: &'a str| {
            input.pod.annotation(name).or(Some(configured).filter(|ports| !ports.is_empty()))
        };
        let exclude_inbound = input.annotation_or(EXCLUDED_INBOUND, &proxy.exclude_inbound_ports);
        Self {
            input,
            include_ranges: input.annotation_or(INCLUDED_RANGES, &proxy.include_ip_ranges),
            exclude_ranges: input.annotation_or(EXCLUDED_RANGES, &proxy.exclude_ip_ranges),
            include_inbound: input.annotation_or(INCLUDED_INBOUND, &proxy.include_inbound_ports),
            exclude_inbound: with_status_port(parts::status_port(input), exclude_inbound),
            include_outbound: if_set(INCLUDED_OUTBOUND, &proxy.include_outbound_ports),
            exclude_outbound: if_set(EXCLUDED_OUTBOUND, &proxy.exclude_outbound_ports),
        }
    }

    /// The plugin sees only the pod, so what the values say is put there.
    pub(super) fn tell_plugin(&self, annotations: &mut Value) {
        let input = self.input;
        if input.config.values.pilot.cni.provider == "multus" {
            let networks = input.annotation_or(MULTUS_NETWORKS, "");
            annotations[MULTUS_NETWORKS] =
                with_multus_network(networks, "default/istio-cni").into();
        }
        let unless_empty = |ranges: &'a str| Some(ranges).filter(|ranges| !ranges.is_empty());
        for (name, value) in [
            (INTERCEPTION_MODE, Some(input.interception_mode())),
            (INCLUDED_RANGES, unless_empty(self.include_ranges)),
            (EXCLUDED_RANGES, unless_empty(self.exclude_ranges)),
            (INCLUDED_INBOUND, Some(self.include_inbound)),
            (EXCLUDED_INBOUND, Some(&self.exclude_inbound)),
            (INCLUDED_OUTBOUND, self.include_outbound),
            (EXCLUDED_OUTBOUND, self.exclude_outbound),
        ] {
            if let Some(value) = value {
                annotations[name] = value.into();
            }
        }
    }

    /// The container that writes the rules, or that checks those which the plugin wrote.
    pub(super) fn container(&self) -> Value {
        let input = self.input;
        let values = &input.config.values;
        let (global, has_plugin) = (&values.global, values.pilot.cni.enabled);
        let (user, group) = match input.interception_mode() {
            "TPROXY" => (PROXY_ID, PROXY_ID),
            _ => (input.user, input.group),
        };
        let name = if has_plugin { VALIDATION } else { CAPTURE };
        let mut container = parts::container(input, name, &global.proxy_init.image);
        container["args"] = self.arguments(user);
        if input.proxy.variables().next().is_some() {
            container["env"] = Environment::new(input).proxy_metadata().finish();
        }
        container["resources"] = parts::resources(input);
        let mut security = json!({
            "privileged": global.proxy.privileged,
            "allowPrivilegeEscalation": global.proxy.privileged,
            "capabilities": { "drop": ["ALL"] },
            "readOnlyRootFilesystem": has_plugin,
            "runAsNonRoot": has_plugin,
            "runAsUser": if has_plugin { user } else { 0 },
            "runAsGroup": if has_plugin { group } else { 0 },
        });
        if !has_plugin {
            security["capabilities"]["add"] = json!(["NET_ADMIN", "NET_RAW"]);
        }
        if let Some(profile) = parts::if_set(&global.proxy.seccomp_profile) {
            security["seccompProfile"] = profile;
        }
        container["securityContext"] = security;
        container
    }

    fn arguments(&self, user: u32) -> Value {
        let Input { pod, config, mesh, .. } = self.input;
        let (global, has_plugin) = (&config.values.global, config.values.pilot.cni.enabled);
        let [outbound_port, inbound_port] =
            [mesh.config.proxy_listen_port, mesh.config.proxy_inbound_listen_port]
                .map(|it| it.to_string());
        let uncaptured = format!("{METRICS_PORT},{HEALTH_PORT},{}", self.exclude_inbound);
        let user = user.to_string();
        let options = [
            ("-p", Some(outbound_port.as_str())),
            ("-z", Some(&inbound_port)),
            ("-u", Some(&user)),
            ("-m", Some(self.input.interception_mode())),
            ("-i", Some(self.include_ranges)),
            ("-x", Some(self.exclude_ranges)),
            ("-b", Some(self.include_inbound)),
            ("-d", Some(uncaptured.trim_end_matches(','))),
            ("-q", self.include_outbound),
            ("-o", self.exclude_outbound),
            ("-k", pod.annotation(VIRTUAL_INTERFACES).or(pod.annotation(KUBEVIRT_INTERFACES))),
            ("-c", pod.annotation(EXCLUDE_INTERFACES)),
        ];
        let log_level = parts::agent_log_level(self.input);
        let switches = [
            (log_level.as_str(), true),
            ("--log_as_json", global.log_as_json),
            ("--run-validation", has_plugin),
            ("--skip-rule-apply", has_plugin),
            ("--force-apply", !has_plugin && global.proxy_init.force_apply_iptables),
            ("--native-nftables", global.native_nftables),
        ];
        let options =
            options.into_iter().filter_map(|(flag, value)| Some([flag, value?])).flatten();
        let switches = switches.into_iter().filter_map(|(flag, is_on)| is_on.then_some(flag));
        ["istio-iptables"].into_iter().chain(options).chain(switches).collect()
    }
}
