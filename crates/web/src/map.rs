//! Who may reach whom: a grid of callers against services. Only the part on the page is evaluated.

mod axis;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use maud::{Markup, html};
use mizzen_explain::{Focus, Reach};

use self::axis::{Axis, Band, Content, Member};
use self::tally::Tally;
use crate::query::Query;
use crate::{Page, Server, layout, verdicts};

/// So many have room for headings that are not turned on their side.
const UPRIGHT_COLUMNS: usize = 5;
/// Other views that copy the graph wait for this one.
const LONGEST_VIEW: Duration = Duration::from_secs(30);
const SUMMARY: &str = "Callers are rows, and services are columns. Choose a square to look closer.";

pub(crate) fn page(server: &impl Server, query: &Query) -> Option<Markup> {
    page_by(Instant::now() + LONGEST_VIEW, server, query)
}

fn page_by(deadline: Instant, server: &impl Server, query: &Query) -> Option<Markup> {
    let (mut pipeline, settings) = (crate::copy_of_graph(server)?, server.settings());
    let (mut callers, mut services) =
        mizzen_explain::parties(&pipeline, settings, &Focus::default());
    let filters = query.filter_form(&[
        query.choice_field("from", "From any namespace", namespaces(&callers)),
        query.search_field("caller", "Caller"),
        query.choice_field("to", "To any namespace", namespaces(&services)),
        query.search_field("service", "Service"),
    ]);
    callers.retain(|it| {
        query.admits("from", &it.namespace) && query.finds("caller", &[&it.namespace, &it.name])
    });
    services.retain(|it| {
        query.admits("to", &it.namespace) && query.finds("service", &[&it.namespace, &it.url])
    });
    let (rows, columns) =
        (Axis::of(&callers, query, "rows"), Axis::of(&services, query, "columns"));
    Some(html! {
        (layout::heading("Who may reach whom", SUMMARY))
        (filters)
        @if callers.is_empty() || services.is_empty() {
            p.card.empty { @if callers.is_empty() { "No callers" } @else { "No services" } " to show." }
        } @else {
            @let reach = mizzen_explain::reach_among(&mut pipeline, settings, rows.members, columns.members, deadline);
            @if Instant::now() >= deadline {
                p.card { "Time ran out, so some verdicts are unknown. Choose fewer callers or services." }
            }
            div.pagers {
                nav.pager aria-label="Rows" { "Rows" (rows.pager) }
                nav.pager aria-label="Columns" { "Columns" (columns.pager) }
            }
            div.card.map { (legend()) (grid(&reach, &rows.bands, &columns.bands, query)) }
        }
    })
}

fn namespaces(members: &[impl Member]) -> BTreeSet<&str> {
    members.iter().map(Member::namespace).collect()
}

fn grid(reach: &Reach, rows: &[Band], columns: &[Band], query: &Query) -> Markup {
    let tallies = Vec::from_iter(columns.iter().map(|column| Tally::of(reach, rows, column)));
    let unpaged = query.clone().with("rows", "").with("columns", "");
    let label = |band: &Band, side| {
        let closer = unpaged.clone().with(side, &band.namespace);
        html! {
            a href=(closer) title=(band) {
                @match &band.content {
                    Content::One(name) if query.given(side).is_some() => (name),
                    Content::One(name) => { span.faint { (band.namespace) "/" } (name) }
                    Content::Many(count) => { (band.namespace) " " span.faint { "(" (count) ")" } }
                }
            }
        }
    };
    html! {
        table.grid.roomy[columns.len() <= UPRIGHT_COLUMNS] {
            thead { tr { td {} @for column in columns { th scope="col" { (label(column, "to")) } } } }
            tbody {
                @for (position, row) in rows.iter().enumerate() {
                    tr {
                        th scope="row" { (label(row, "from")) }
                        @for (column, tallies) in columns.iter().zip(&tallies) {
                            td { (square(reach, row, column, &tallies[position], &unpaged)) }
                        }
                    }
                }
            }
        }
    }
}

fn square(reach: &Reach, row: &Band, column: &Band, tally: &Tally, map: &Query) -> Markup {
    let link = if let (Content::One(_), Content::One(_)) = (&row.content, &column.content) {
        let (source, service) =
            (&reach.sources[row.members.start], &reach.services[column.members.start]);
        let from = format!("{}/{}", source.namespace, source.pod);
        Query::of(Page::Explain).with("from", &from).with("url", &service.url)
    } else {
        map.clone().with("from", &row.namespace).with("to", &column.namespace)
    };
    let (class, sign) = tally.sign();
    let words = format!("{row} to {column}: {tally}");
    html! { a class={ "square " (class) } href=(link) title=(words) aria-label=(words) { (sign) } }
}

fn legend() -> Markup {
    html! {
        ul.legend {
            @for verdict in verdicts::ALL {
                @let class = verdicts::tone(verdict).class();
                li { span class={ "square " (class) } { (verdicts::sign(verdict)) } (verdict) }
            }
            li { span.square.partial { "%" } "of the pairs may connect" }
        }
    }
}
