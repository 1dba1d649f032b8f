//! The problems that stand.

use maud::{Markup, html};
use mizzen_api::{Diagnostic, Severity, Subject};

use crate::layout::{self, Tone};
use crate::query::Query;
use crate::{Server, listing};

pub(crate) fn page(server: &impl Server, query: &Query) -> Option<Markup> {
    let mut diagnostics = worst_first(server)?;
    diagnostics.retain(|it| {
        query.admits("severity", it.severity.name()) && query.finds("q", &[&it.to_string()])
    });
    Some(html! {
        (layout::heading("Diagnostics", "What is wrong with the config now. Each goes when it is mended."))
        (query.filter_form(&[
            query.search_field("q", "Object, field or message"),
            query.choice_field("severity", "Any severity", Severity::ALL.map(Severity::name)),
        ]))
        (listing::paged(&diagnostics, query, |shown| table(server, shown)))
    })
}

pub(crate) fn worst_first(server: &impl Server) -> Option<Vec<Diagnostic>> {
    server.read(|pipeline| pipeline.graph.diagnostics().cloned().collect())
}

pub(crate) fn tone(severity: Severity) -> Tone {
    match severity {
        Severity::Error => Tone::Bad,
        Severity::Warning => Tone::Warning,
        Severity::Note => Tone::Neutral,
    }
}

pub(crate) fn table(server: &impl Server, diagnostics: &[Diagnostic]) -> Markup {
    let headings = ["Severity", "Object", "Problem"];
    listing::table(&headings, diagnostics, "No diagnostics to show.", |diagnostic| {
        html! {
            td { (tone(diagnostic.severity).badge(diagnostic.severity.name())) }
            td {
                @match &diagnostic.subject {
                    Subject::Named(name) => b { (name) },
                    Subject::Object(object) => {
                        (layout::object(object))
                        @if let Some(location) = server.locate(object) { div.aside { (location) } }
                    }
                }
            }
            td {
                div.quoted { (diagnostic.message) }
                @if !diagnostic.field.is_empty() { code.aside { (diagnostic.field) } }
            }
        }
    })
}
