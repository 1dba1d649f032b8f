//! Recent pushes, and what caused each.

use std::time::{Duration, SystemTime};

use maud::{Markup, html};

use crate::history::{Causes, Effect, Event, Push};
use crate::query::Query;
use crate::{Server, layout, listing};

pub(crate) fn page(server: &impl Server, query: &Query) -> Markup {
    let mut pushes = server.pushes();
    pushes.retain(|Push { causes, .. }| {
        let names = Vec::from_iter(causes.named.iter().flatten().map(|(it, _)| it.to_string()));
        query.admits("cause", if causes.has_config { "config" } else { "endpoints" })
            && query.finds("q", &Vec::from_iter(names.iter().map(String::as_str)))
    });
    html! {
        (layout::heading("Pushes", "The last batches of changes that altered what this replica sends."))
        (query.filter_form(&[
            query.search_field("q", "Kind, namespace or name"),
            query.choice_field("cause", "Any cause", ["config", "endpoints"]),
        ]))
        (listing::paged(&pushes, query, table))
    }
}

pub(crate) fn table(pushes: &[Push]) -> Markup {
    let headings = ["When", "Cause", "What changed", "Built in"];
    listing::table(&headings, pushes, "No pushes to show.", |push| {
        html! {
            td.whole { (ago(push.time)) }
            td { (causes(&push.causes)) }
            td { (effect(push.effect)) }
            td.whole.faint { (format!("{:.1} ms", push.took.as_secs_f64() * 1e3)) }
        }
    })
}

pub(crate) fn ago(time: SystemTime) -> Markup {
    let seconds = time.elapsed().unwrap_or(Duration::ZERO).as_secs();
    let units = [(86_400, "d"), (3_600, "h"), (60, "min")];
    let (length, unit) = units.into_iter().find(|&(it, _)| seconds >= it).unwrap_or((1, "s"));
    let date = humantime::format_rfc3339_seconds(time);
    html! { time datetime=(date) title=(date) { (seconds / length) " " (unit) " ago" } }
}

fn causes(causes: &Causes) -> Markup {
    let unnamed = causes.objects.saturating_sub(causes.named.len());
    html! {
        @for (object, event) in causes.named.iter().flatten() {
            div {
                (layout::object(object))
                @match event {
                    Event::Added => " added",
                    Event::Changed => " changed",
                    Event::Removed => " removed",
                }
            }
        }
        @if unnamed > 0 { div.faint { "and " (unnamed) " more" } }
        @if causes.has_token_keys { div { "Fetched token keys changed" } }
    }
}

fn effect(effect: Effect) -> Markup {
    let counts = [
        (effect.proxies, "The config of ", "proxy", "proxies"),
        (effect.assignments, "The endpoints of ", "cluster", "clusters"),
        (effect.secrets, "The secrets of ", "proxy", "proxies"),
        (effect.extensions, "The extension configs of ", "proxy", "proxies"),
        (effect.addresses, "", "address for ztunnel", "addresses for ztunnel"),
        (effect.authorizations, "", "policy for ztunnel", "policies for ztunnel"),
    ];
    html! {
        @for (count, opening, one, many) in counts {
            @if count > 0 { div { (opening) (count) " " (if count == 1 { one } else { many }) } }
        }
    }
}
