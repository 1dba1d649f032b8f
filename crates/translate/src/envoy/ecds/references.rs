//! The configs that a listener makes a proxy ask for.

use mizzen_wire::envoy::config::listener::v3::{Listener, filter, listener_filter};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, http_filter,
};
use prost::{Message, Name};

/// The names of an encoded listener's filters that come without their config, some more than once.
pub fn named_by(listener: &[u8]) -> Vec<String> {
    let listener = Listener::decode(listener).unwrap_or_default();
    let early = listener.listener_filters.into_iter().filter(|filter| {
        matches!(filter.config_type, Some(listener_filter::ConfigType::ConfigDiscovery(_)))
    });
    let mut names = Vec::from_iter(early.map(|filter| filter.name));
    let chains = listener.filter_chains.into_iter().chain(listener.default_filter_chain);
    for filter in chains.flat_map(|chain| chain.filters) {
        match filter.config_type {
            Some(filter::ConfigType::ConfigDiscovery(_)) => names.push(filter.name),
            Some(filter::ConfigType::TypedConfig(config))
                if config.type_url == HttpConnectionManager::type_url() =>
            {
                let manager = HttpConnectionManager::decode(config.value).unwrap_or_default();
                let discovered = manager.http_filters.into_iter().filter(|filter| {
                    matches!(filter.config_type, Some(http_filter::ConfigType::ConfigDiscovery(_)))
                });
                names.extend(discovered.map(|filter| filter.name));
            }
            _ => {}
        }
    }
    names
}
