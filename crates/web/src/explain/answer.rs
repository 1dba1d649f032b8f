//! An explanation: the verdict on each way that a request may go, and then its hops.

use maud::{Markup, html};
use mizzen_explain::{Cause, Explanation, Hop, Path};

use crate::{Server, layout, verdicts};

const ENDPOINTS_SHOWN: usize = 8;

pub(super) fn of(server: &impl Server, mut explanation: Explanation) -> Markup {
    explanation.locate(|object, _| server.locate(object));
    html! {
        h2 {
            span { (explanation.request) span.faint { " from " } (explanation.from) }
            @if explanation.paths.len() > 1 {
                (verdicts::tone(explanation.verdict).badge(&explanation.verdict.to_string()))
            }
        }
        @for path in &explanation.paths {
            section.card.path {
                (verdict(path, explanation.paths.len() > 1))
                ol.hops { @for hop in &path.hops { (self::hop(hop)) } }
                (notes(path))
            }
        }
    }
}

fn verdict(path: &Path, has_share: bool) -> Markup {
    let nearest = path.nearest.as_ref().map(|miss| &miss.cause);
    let deciding = path.cause.as_ref().filter(|&cause| Some(cause) != nearest);
    html! {
        div class={ "verdict " (verdicts::tone(path.verdict).class()) } {
            strong { (path.verdict) }
            @if let Some(status) = path.status { " with " (status) }
            @if has_share { (format!(" for {}% of requests", (path.share * 1e4).round() / 1e2)) }
            p { (path.reason) }
            @if let Some(deciding) = deciding { p { "Decided by " (cause(deciding)) } }
            @if let Some(miss) = &path.nearest {
                p { "The nearest rule is " (cause(&miss.cause)) }
                ul { @for unmet in &miss.unmet { li { (unmet) } } }
            }
        }
    }
}

fn hop(hop: &Hop) -> Markup {
    html! {
        li {
            h3 { span.faint { (hop.kind) } " " (hop.name) }
            dl {
                @for fact in &hop.facts {
                    dt { (fact.topic) }
                    dd {
                        (fact.text)
                        @if let Some(it) = &fact.cause { div.aside[!fact.text.is_empty()] { (cause(it)) } }
                    }
                }
            }
        }
    }
}

fn notes(Path { endpoints, target, caveats, .. }: &Path) -> Markup {
    let unnamed = endpoints.len().saturating_sub(ENDPOINTS_SHOWN);
    html! {
        @if !endpoints.is_empty() {
            p.note {
                span.faint { "Endpoints " }
                @for endpoint in endpoints.iter().take(ENDPOINTS_SHOWN) {
                    span.port {
                        (endpoint.address)
                        @if let Some(pod) = &endpoint.pod { " " span.faint { (pod) } }
                    }
                    " "
                }
                @if unnamed > 0 { span.faint { "and " (unnamed) " more" } }
            }
        }
        @if let Some(target) = target { p.note { span.faint { "Arrives as " } (target) } }
        @for caveat in caveats { p.note { span.faint { "Note " } (caveat) } }
    }
}

fn cause(Cause { object, field, location }: &Cause) -> Markup {
    html! {
        (layout::object(object))
        @if !field.is_empty() { " " code { (field) } }
        @if let Some(location) = location { span.faint { " at " (location) } }
    }
}
