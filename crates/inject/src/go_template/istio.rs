//! The functions that Istio adds. Some have the names of Sprig's, and act otherwise.

use gtmpl_ng::Value;
use serde_json::Value as Json;

use super::arguments::{Functions, Result, derived, fail, integer, lookup, plain, text, value};
use super::collections::{dictionary, has_key, json_text, merged, parse_json, with_keys};
use super::data::{STRUCT, to_json, unchanged};
use super::masking::{for_json, mask, unmask};
use super::strings::indented;
use crate::derived::{folder_of, open_telemetry_attributes, with_multus_network, with_status_port};
use crate::go_json;
use crate::pod::{PROXY, items};

pub(super) const FUNCTIONS: Functions = &[
    ("annotation", |it| {
        let (name, default) = (text(it, 1)?, value(it, 2)?);
        let is_metadata = lookup(&it[0], STRUCT).is_some();
        let all = if is_metadata { lookup(&it[0], "Annotations") } else { Some(&it[0]) };
        let written = all.and_then(|all| lookup(all, &name));
        Ok(match written.unwrap_or(default) {
            Value::NoValue => "<nil>".into(),
            found => found.to_string().into(),
        })
    }),
    ("isset", has_key),
    ("valueOrDefault", |it| match value(it, 0)? {
        Value::Nil | Value::NoValue => value(it, 1).cloned(),
        Value::String(given) if given.is_empty() => value(it, 1).cloned(),
        given => Ok(given.clone()),
    }),
    ("env", |it| {
        let set = std::env::var(plain(it, 0)?).ok().filter(|set| !set.is_empty());
        set.map_or_else(|| value(it, 1).cloned(), |set| Ok(set.into()))
    }),
    ("contains", |it| Ok(plain(it, 1)?.contains(&plain(it, 0)?).into())),
    ("toLower", |it| Ok(text(it, 0)?.to_lowercase().into())),
    ("indent", |it| indented(it, false)),
    ("directory", |it| Ok(folder_of(&text(it, 0)?).into())),
    ("formatDuration", format_duration),
    ("strdict", |it| Ok(dictionary(it))),
    ("omit", |it| with_keys(it, false)),
    ("omitNil", |it| Ok(without_nils(value(it, 0)?).unwrap_or(Value::Nil))),
    ("mergeMaps", |it| merged(it).map(Value::Map)),
    ("toJSON", |it| json_text(&[Value::Map(merged(it)?)])),
    ("toJsonMap", |it| json_text(&[Value::Map(merged(it)?)])),
    ("fromJSON", |it| Ok(parse_json(it)?.unwrap_or_else(|| "{}".into()))),
    ("structToJSON", struct_json),
    ("protoToJSON", |it| match lookup(value(it, 0)?, STRUCT) {
        Some(written @ Value::String(_)) => Ok(written.clone()),
        _ => struct_json(it),
    }),
    ("toYaml", |it| {
        Ok(serde_saphyr::to_string(&to_json(value(it, 0)?, unchanged)).or_else(fail)?.into())
    }),
    ("excludeInboundPort", |it| Ok(derived(it, &with_status_port(&plain(it, 0)?, &plain(it, 1)?)))),
    ("includeInboundPorts", |it| ports(it, "")),
    ("applicationPorts", |it| ports(it, PROXY)),
    ("kubevirtInterfaces", |it| value(it, 0).cloned()),
    ("excludeInterfaces", |it| value(it, 0).cloned()),
    ("appendMultusNetwork", |it| {
        Ok(derived(it, &with_multus_network(&plain(it, 0)?, &plain(it, 1)?)))
    }),
    ("otelResourceAttributes", |it| {
        if lookup(value(it, 0)?, STRUCT) != Some(&Value::Bool(true)) {
            return Ok("".into());
        }
        let json = |place| value(it, place).map(|given| to_json(given, unmask));
        Ok(mask(&open_telemetry_attributes(&json(1)?, &json(2)?, &plain(it, 3)?, &json(4)?)).into())
    }),
];

fn struct_json(arguments: &[Value]) -> Result {
    Ok(match to_json(value(arguments, 0)?, for_json) {
        Json::Null => "{}".into(),
        json => go_json::text(&json).into(),
    })
}

/// A map or a list that held only nils goes too.
fn without_nils(given: &Value) -> Option<Value> {
    match given {
        Value::Nil | Value::NoValue => None,
        Value::Map(map) if !map.is_empty() => {
            let kept = map.iter().filter_map(|(key, it)| Some((key.clone(), without_nils(it)?)));
            Some(kept.collect::<std::collections::HashMap<_, _>>())
                .filter(|it| !it.is_empty())
                .map(Value::Map)
        }
        Value::Array(list) if !list.is_empty() => {
            Some(Vec::from_iter(list.iter().filter_map(without_nils)))
                .filter(|it| !it.is_empty())
                .map(Value::Array)
        }
        other => Some(other.clone()),
    }
}

/// The TCP ports of the containers, other than the one called `except`.
fn ports(arguments: &[Value], except: &str) -> Result {
    let containers = to_json(value(arguments, 0)?, unmask);
    let containers = items(&containers).iter().filter(|container| container["name"] != except);
    let ports = containers.flat_map(|container| items(&container["ports"]));
    let of_tcp = ports.filter(|port| port["protocol"] != "UDP" && port["protocol"] != "SCTP");
    let numbers = of_tcp.filter_map(|port| Some(port["containerPort"].as_u64()?.to_string()));
    Ok(Vec::from_iter(numbers).join(",").into())
}

/// As Go prints one: `1h0m30s`, `1.5s` or `250ms`.
fn format_duration(arguments: &[Value]) -> Result {
    let duration = value(arguments, 0)?;
    let [seconds, nanos] =
        ["Seconds", "Nanos"].map(|part| lookup(duration, part).map_or(0, integer));
    let within_minute = format!("{}.{nanos:09}", seconds % 60);
    let within_minute = within_minute.trim_end_matches('0').trim_end_matches('.');
    let written = match (seconds / 3600, seconds / 60 % 60) {
        _ if seconds == 0 && nanos != 0 => format!("{}ms", nanos as f64 / 1e6),
        (0, 0) => format!("{within_minute}s"),
        (0, minutes) => format!("{minutes}m{within_minute}s"),
        (hours, minutes) => format!("{hours}h{minutes}m{within_minute}s"),
    };
    Ok(written.into())
}
