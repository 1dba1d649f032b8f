//! The first page: how much there is, and what needs a look.

use maud::{Markup, html};
use mizzen_api::Severity;
use mizzen_inspect::standing::State;

use crate::layout::{self, Tone};
use crate::query::Query;
use crate::services::Inventory;
use crate::{Page, Server, diagnostics, proxies, pushes};

const ROWS: usize = 5;

pub(crate) fn page(server: &impl Server) -> Option<Markup> {
    let inventory = server.read(Inventory::of)?;
    let services = inventory.services(server.settings());
    let namespaces = services.chunk_by(|left, right| left.namespace == right.namespace).count();
    let (proxies, diagnostics) = (proxies::worst_first(server)?, diagnostics::worst_first(server)?);
    let pushes = server.pushes();
    let troubled = proxies.partition_point(|proxy| proxy.state != State::InSync);
    Some(html! {
        (layout::heading("Overview", "The mesh as this replica sees it."))
        div.tiles {
            (tile(Page::Services, services.len(), html! {
                "in " (namespaces) @if namespaces == 1 { " namespace" } @else { " namespaces" }
            }))
            (tile(Page::Proxies, proxies.len(), html! {
                @for state in proxies::STATES {
                    @let count = proxies.iter().filter(|it| it.state == state).count();
                    @let link = Query::of(Page::Proxies).with("state", state.words());
                    (part(count, state.words(), proxies::tone(state), &link))
                }
                @if proxies.is_empty() { "none is connected" }
            }))
            (tile(Page::Diagnostics, diagnostics.len(), html! {
                @for severity in Severity::ALL {
                    @let count = diagnostics.iter().filter(|it| it.severity == severity).count();
                    @let link = Query::of(Page::Diagnostics).with("severity", severity.name());
                    @let words = format!("{}{}", severity.name(), if count == 1 { "" } else { "s" });
                    (part(count, &words, diagnostics::tone(severity), &link))
                }
                @if diagnostics.is_empty() { "nothing to mend" }
            }))
            (tile(Page::Pushes, pushes.first().map_or(0, |push| push.number), html! {
                @match pushes.first() {
                    Some(push) => { "the last " (pushes::ago(push.time)) }
                    None => "since it started",
                }
            }))
        }
        @if troubled > 0 {
            (section("Proxies that are not in sync", Page::Proxies))
            (proxies::table(first(&proxies[..troubled])))
        }
        @if !diagnostics.is_empty() {
            (section("Diagnostics", Page::Diagnostics))
            (diagnostics::table(server, first(&diagnostics)))
        }
        (section("Recent pushes", Page::Pushes))
        (pushes::table(first(&pushes)))
    })
}

fn first<T>(all: &[T]) -> &[T] {
    &all[..all.len().min(ROWS)]
}

fn tile(page: Page, figure: impl maud::Render, detail: Markup) -> Markup {
    html! {
        div.card.tile {
            a href=(page.path()) { (page.title()) strong { (figure) } }
            p { (detail) }
        }
    }
}

fn part(count: usize, words: &str, tone: Tone, link: &Query) -> Markup {
    html! { @if count > 0 { a href=(link) { (tone.badge(&format!("{count} {words}"))) } " " } }
}

fn section(title: &str, page: Page) -> Markup {
    html! { h2 { (title) a href=(page.path()) { "See all" } } }
}
