//! The proxies that are connected to this replica, and whether each has its config.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use maud::{Markup, html};
use mizzen_inspect::standing::{ProxyStanding, State};

use crate::layout::{self, Tone};
use crate::query::Query;
use crate::{Server, listing};

pub(crate) const STATES: [State; 3] = [State::InSync, State::Pending, State::Rejecting];

pub(crate) fn page(server: &impl Server, query: &Query) -> Option<Markup> {
    let mut proxies = worst_first(server)?;
    let namespaces = BTreeSet::from_iter(proxies.iter().map(|it| it.namespace.as_str()));
    let filters = query.filter_form(&[
        query.search_field("q", "Name, kind or version"),
        query.choice_field("namespace", "All namespaces", namespaces),
        query.choice_field("state", "Any state", STATES.map(State::words)),
    ]);
    proxies.retain(|it| {
        query.admits("namespace", &it.namespace)
            && query.admits("state", it.state.words())
            && query.finds("q", &[&it.name, &it.kind, &it.version])
    });
    Some(html! {
        (layout::heading("Proxies", "Those connected to this replica, the ones in trouble first."))
        (filters)
        (listing::paged(&proxies, query, table))
    })
}

pub(crate) fn worst_first(server: &impl Server) -> Option<Vec<ProxyStanding>> {
    let mut proxies = server.proxies()?;
    proxies.sort_by_key(|proxy| Reverse(proxy.state));
    Some(proxies)
}

pub(crate) fn tone(state: State) -> Tone {
    match state {
        State::InSync => Tone::Good,
        State::Pending => Tone::Warning,
        State::Rejecting => Tone::Bad,
    }
}

pub(crate) fn table(proxies: &[ProxyStanding]) -> Markup {
    let headings = ["Proxy", "Kind", "Version", "State", "Why", ""];
    listing::table(&headings, proxies, "No proxies to show.", |proxy| {
        let id = String::from_iter(form_urlencoded::byte_serialize(proxy.name.as_bytes()));
        html! {
            td { b { (proxy.name) } }
            td.whole { (proxy.kind) }
            td { (proxy.version) }
            td { (tone(proxy.state).badge(proxy.state.words())) }
            td {
                @for reason in &proxy.reasons {
                    div.quoted {
                        @if !reason.r#type.is_empty() { span.faint { (reason.r#type) ": " } }
                        (reason.message)
                    }
                }
            }
            td.actions { a href={ "/debug/config_dump?pretty&proxyID=" (id) } { "Config" } }
        }
    })
}
