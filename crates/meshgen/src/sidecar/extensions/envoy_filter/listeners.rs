//! Patches of listeners and of all that they hold.

use serde_json::{Value, json};

use super::{INSERTIONS, Patch, label, socket, typed};
use crate::sidecar::universe::{OUTSIDE_HOSTS, PORTS};
use crate::{Generator, merged};

const MANAGER: &str = "envoy.filters.network.http_connection_manager";
const TCP_PROXY: &str = "envoy.filters.network.tcp_proxy";
const ROUTER: &str = "envoy.filters.http.router";

fn in_listener(dice: &mut Generator, more: Value) -> Value {
    let names = ["virtualInbound", "virtualOutbound", "0.0.0.0_80", "main_internal"];
    let own = json!({"portNumber": dice.maybe(3, &PORTS), "name": dice.maybe(8, &names)});
    json!({"listener": merged(own, more)})
}

fn in_chain(dice: &mut Generator, filter: Value) -> Value {
    let chain = json!({
        "name": dice.maybe(12, &["virtualInbound", "0.0.0.0_8080", "PassthroughFilterChain"]),
        "sni": dice.maybe(12, &OUTSIDE_HOSTS),
        "transportProtocol": dice.maybe(8, &["tls", "raw_buffer"]),
        "applicationProtocols": dice.maybe(12, &["http/1.1,h2c", "istio"]),
        "destinationPort": dice.maybe(12, &PORTS),
        "filter": filter,
    });
    in_listener(dice, json!({"filterChain": chain}))
}

fn forwarding(dice: &mut Generator) -> Value {
    let config = json!({"stat_prefix": label(dice), "cluster": "BlackHoleCluster"});
    json!([{"name": TCP_PROXY, "typed_config": typed("filters.network.tcp_proxy.v3.TcpProxy", config)}])
}

pub(super) fn listener(dice: &mut Generator) -> Patch {
    let address = json!({"address": "127.0.0.1", "port_value": dice.random.u16(20000..30000)});
    let (operation, value) = match dice.random.u8(..6) {
        0 => {
            return (
                "LISTENER",
                in_listener(dice, json!({"portNumber": 8080})),
                "REMOVE",
                json!({}),
            );
        }
        1 => (
            "ADD",
            json!({
                "name": label(dice),
                "address": {"socket_address": address},
                "filter_chains": [{"filters": forwarding(dice)}],
            }),
        ),
        _ => (
            "MERGE",
            json!({
                "per_connection_buffer_limit_bytes": dice.maybe(2, &[0, 32768]),
                "listenerFiltersTimeout": dice.maybe(2, &["250ms", "1m"]),
                "bind_to_port": dice.maybe(4, &[false]),
                "metadata": {"filter_metadata": {"own": {label(dice): [1, true]}}},
            }),
        ),
    };
    ("LISTENER", in_listener(dice, json!({})), operation, value)
}

pub(super) fn listener_filter(dice: &mut Generator) -> Patch {
    let anchors = ["envoy.filters.listener.tls_inspector", "envoy.filters.listener.original_dst"];
    let anchor = json!({"listenerFilter": dice.maybe(2, &anchors)});
    let config = typed("filters.listener.proxy_protocol.v3.ProxyProtocol", json!({}));
    let operation = dice.pick(&[&INSERTIONS[..], &["REPLACE", "REMOVE"]].concat());
    let value = json!({"name": label(dice), "typed_config": config});
    ("LISTENER_FILTER", in_listener(dice, anchor), operation, value)
}

pub(super) fn chain(dice: &mut Generator) -> Patch {
    let timeout = json!({"transport_socket_connect_timeout": "1.5s"});
    let own_port = json!({"destination_port": dice.random.u16(20000..30000)});
    let (operation, value) = match dice.random.u8(..6) {
        0 => ("REMOVE", json!({})),
        1 => ("ADD", json!({"filter_chain_match": own_port, "filters": forwarding(dice)})),
        2 => ("MERGE", merged(timeout, json!({"transport_socket": socket(dice, "Downstream")}))),
        _ => ("MERGE", merged(timeout, json!({"name": dice.maybe(3, &["virtualInbound"])}))),
    };
    ("FILTER_CHAIN", in_chain(dice, Value::Null), operation, value)
}

pub(super) fn network_filter(dice: &mut Generator) -> Patch {
    let manager = json!({
        "xff_num_trusted_hops": dice.maybe(2, &[0, 2]),
        "use_remote_address": dice.maybe(3, &[true, false]),
        "stream_idle_timeout": dice.maybe(2, &["0.5s", "300s"]),
        "upgrade_configs": dice.maybe(3, &[json!([{"upgrade_type": "own"}])]),
        "tracing": dice.maybe(3, &[json!({"random_sampling": {"value": 12.5}})]),
        "rds": dice.maybe(12, &[json!({"route_config_name": "9090", "config_source": {"ads": {}}})]),
    });
    let limit = json!({"stat_prefix": "own", "max_connections": "100"});
    let (anchor, operation, name, config) = match dice.random.u8(..5) {
        0 | 1 => {
            let of = "filters.network.http_connection_manager.v3.HttpConnectionManager";
            (json!({"name": MANAGER}), "MERGE", Value::Null, typed(of, manager))
        }
        2 => {
            let fields = json!({"idle_timeout": "1h", "cluster": dice.maybe(3, &["own"])});
            let config = typed("filters.network.tcp_proxy.v3.TcpProxy", fields);
            (json!({"name": TCP_PROXY}), "MERGE", dice.maybe(3, &["renamed"]), config)
        }
        _ => {
            let anchors = [MANAGER, TCP_PROXY, "istio.stats"].map(|name| json!({"name": name}));
            let operation = dice.pick(&[&INSERTIONS[..], &["REPLACE", "REMOVE"]].concat());
            let config = typed("filters.network.connection_limit.v3.ConnectionLimit", limit);
            (dice.maybe(2, &anchors), operation, label(dice).into(), config)
        }
    };
    let value = json!({"name": name, "typed_config": config});
    ("NETWORK_FILTER", in_chain(dice, anchor), operation, value)
}

fn script(dice: &mut Generator) -> Value {
    let code = json!({"default_source_code": {"inline_string": format!("-- {}", label(dice))}});
    let wrapper = dice.pick(&["udpa.type.v1", "xds.type.v3"]);
    match dice.one_in(2) {
        true => typed("filters.http.lua.v3.Lua", code),
        false => json!({
            "@type": format!("type.googleapis.com/{wrapper}.TypedStruct"),
            "type_url": "type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua",
            "value": code,
        }),
    }
}

pub(super) fn http_filter(dice: &mut Generator) -> Patch {
    let under = |name: &str| json!({"name": MANAGER, "subFilter": {"name": name}});
    if dice.one_in(4) {
        let config = typed("filters.http.router.v3.Router", json!({"start_child_span": true}));
        return (
            "HTTP_FILTER",
            in_chain(dice, under(ROUTER)),
            "MERGE",
            json!({"typed_config": config}),
        );
    }
    let names = [ROUTER, ROUTER, "envoy.filters.http.cors", "envoy.filters.http.rbac", "script"];
    let anchors = [&names.map(under)[..], &[json!({"name": MANAGER}), Value::Null]].concat();
    let discovery = json!({
        "config_source": {"ads": {}},
        "type_urls": ["type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua"],
    });
    let value = match dice.one_in(4) {
        true => json!({"name": "shared", "config_discovery": discovery}),
        false => json!({"name": "script", "typed_config": script(dice)}),
    };
    let operation = dice.pick(&[&INSERTIONS[..], &["INSERT_BEFORE", "REPLACE", "REMOVE"]].concat());
    let anchor = dice.pick(&anchors);
    ("HTTP_FILTER", in_chain(dice, anchor), operation, value)
}

pub(super) fn extension(dice: &mut Generator) -> Patch {
    let config = typed("filters.http.lua.v3.Lua", json!({"stat_prefix": "shared"}));
    let operation = dice.pick(&INSERTIONS);
    ("EXTENSION_CONFIG", json!({}), operation, json!({"name": "shared", "typed_config": config}))
}
