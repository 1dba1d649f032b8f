//! How a route changes the headers, host and path of a request that it sends on.

use mizzen_wire::envoy::config::core::v3::HeaderValueOption;
use mizzen_wire::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use mizzen_wire::envoy::config::route::v3::route_action::HostRewriteSpecifier;
use mizzen_wire::envoy::config::route::v3::route_match::PathSpecifier;
use mizzen_wire::envoy::config::route::v3::weighted_cluster::{ClusterWeight, cluster_weight};
use mizzen_wire::envoy::config::route::v3::{Route, RouteAction};

use crate::condition::compile;
use crate::message::Message;

pub(super) fn edit(message: &mut Message, removals: &[String], additions: &[HeaderValueOption]) {
    removals.iter().for_each(|name| message.remove(name));
    for addition in additions {
        let Some(header) = addition.header.as_ref().filter(|it| !it.value.is_empty()) else {
            continue;
        };
        // Envoy expands `%OPERATOR%`.
        let is_literal = !header.value.replace("%%", "").contains('%');
        let (name, value) = (&header.key, is_literal.then(|| header.value.replace("%%", "%")));
        match (addition.append_action(), message.has(&name.to_ascii_lowercase())) {
            (HeaderAppendAction::AppendIfExistsOrAdd, _) => message.append(name, value),
            (HeaderAppendAction::AddIfAbsent, true)
            | (HeaderAppendAction::OverwriteIfExists, false) => {}
            _ => message.set(name, value),
        }
    }
}

/// Absent if it is of a kind that only a patch brings in.
pub(super) fn rewrite(
    message: &mut Message,
    route: &Route,
    action: &RouteAction,
    share: &ClusterWeight,
) -> Option<()> {
    match (&share.host_rewrite_specifier, &action.host_rewrite_specifier) {
        (Some(cluster_weight::HostRewriteSpecifier::HostRewriteLiteral(host)), _)
        | (None, Some(HostRewriteSpecifier::HostRewriteLiteral(host))) => {
            message.authority.clone_from(host)
        }
        (None, Some(_)) => return None,
        (None, None) => {}
    }
    let Some((path, query)) = message.split_path() else { return Some(()) };
    let path = match (&action.regex_rewrite, route.r#match.as_ref()?.path_specifier.as_ref()?) {
        (Some(rewrite), _) => {
            let escaped = rewrite.substitution.replace('$', "$$");
            let with_group =
                |text: String, group| text.replace(&format!("\\{group}"), &format!("${{{group}}}"));
            let replacement = (0..10).fold(escaped, with_group);
            compile(&rewrite.pattern.as_ref()?.regex, false)?
                .replace_all(path, replacement)
                .into_owned()
        }
        _ if action.prefix_rewrite.is_empty() => {
            return (action.path_rewrite_policy.is_none() && action.path_rewrite.is_empty())
                .then_some(());
        }
        (None, PathSpecifier::Prefix(prefix) | PathSpecifier::PathSeparatedPrefix(prefix)) => {
            format!("{}{}", action.prefix_rewrite, path.get(prefix.len()..)?)
        }
        (None, _) => action.prefix_rewrite.clone(),
    };
    message.path = Some(path + query);
    Some(())
}
