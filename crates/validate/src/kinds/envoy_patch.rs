//! Checks the value of an EnvoyFilter's patch against Envoy's API.
//!
//! A proxy may know more types, fields and enum values than Mizzen does, so only a value of the
//! wrong form is an error.

use mizzen_wire::json::descriptor;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use crate::field::Field;
use crate::formats;

pub(super) fn check(value: Field<'_>, apply_to: &str) {
    let name = match apply_to {
        "LISTENER" => "config.listener.v3.Listener",
        "FILTER_CHAIN" => "config.listener.v3.FilterChain",
        "NETWORK_FILTER" => "config.listener.v3.Filter",
        "LISTENER_FILTER" => "config.listener.v3.ListenerFilter",
        "HTTP_FILTER" => "extensions.filters.network.http_connection_manager.v3.HttpFilter",
        "ROUTE_CONFIGURATION" => "config.route.v3.RouteConfiguration",
        "VIRTUAL_HOST" => "config.route.v3.VirtualHost",
        "HTTP_ROUTE" => "config.route.v3.Route",
        "CLUSTER" => "config.cluster.v3.Cluster",
        "EXTENSION_CONFIG" => "config.core.v3.TypedExtensionConfig",
        "BOOTSTRAP" => "config.bootstrap.v3.Bootstrap",
        _ => return,
    };
    if let Ok(message) = descriptor(&format!("envoy.{name}")) {
        fields(value, &message);
    }
}

fn fields(value: Field<'_>, message: &MessageDescriptor) {
    for (key, entry) in value.entries().filter(|(key, _)| *key != "@type") {
        match message.get_field_by_name(key).or_else(|| message.get_field_by_json_name(key)) {
            Some(known) => field(entry, &known),
            None => entry.warn(format_args!("is not a known field of Envoy's {}", message.name())),
        }
    }
}

fn field(value: Field<'_>, known: &FieldDescriptor) {
    match known.kind() {
        Kind::Message(entry) if known.is_map() => {
            value.require(value.value.is_object(), "must be a map");
            let kind = entry.map_entry_value_field().kind();
            value.entries().for_each(|(_, value)| single(value, &kind));
        }
        kind if known.is_list() => {
            value.require(value.value.is_array(), "must be a list");
            value.items().filter(|item| item.is_set()).for_each(|item| single(item, &kind));
        }
        kind => single(value, &kind),
    }
}

fn single(value: Field<'_>, kind: &Kind) {
    match kind {
        Kind::Message(message) => nested(value, message),
        Kind::Bool => value.require(value.value.is_boolean(), "must be true or false"),
        Kind::String | Kind::Bytes => value.require(value.value.is_string(), "must be a string"),
        Kind::Enum(names) => {
            value.require(value.value.is_string() || value.value.is_number(), "must be a name");
            let is_unknown =
                value.value.is_string() && names.get_value_by_name(value.text()).is_none();
            value.warn_if(is_unknown, format_args!("is not a known {}", names.name()));
        }
        _ => {
            let is_number = value.value.is_number() || value.text().trim().parse::<f64>().is_ok();
            value.require(is_number, "must be a number");
        }
    }
}

fn nested(value: Field<'_>, message: &MessageDescriptor) {
    let well_known = message.full_name().strip_prefix("google.protobuf.");
    match (well_known, message.get_field_by_name("value")) {
        (Some("Duration"), _) => _ = formats::duration(value),
        (None | Some("Any" | "Struct"), _) if !value.value.is_object() => {
            value.refuse("must be a map");
        }
        (None, _) => fields(value, message),
        (Some("Any"), _) => {
            let name = value.get("@type");
            name.require(!name.text().is_empty(), "must name the type of the config");
            let held = descriptor(name.text()).ok();
            if let Some(held) = held.filter(|held| held.package_name() != "google.protobuf") {
                fields(value, &held);
            }
        }
        (_, Some(wrapped)) => single(value, &wrapped.kind()),
        _ => {}
    }
}
