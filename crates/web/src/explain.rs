//! The form that asks what becomes of one request.

mod answer;

use maud::{Markup, html};
use mizzen_explain::Request;

use crate::query::Query;
use crate::{Page, Server, layout};

const SUMMARY: &str = "What the proxies' config would do with a request. None is made.";

pub(crate) fn page(server: &impl Server, query: &Query) -> Option<Markup> {
    let is_asked = query.given("from").and(query.given("url")).is_some();
    let outcome = match is_asked.then(|| request(query)) {
        Some(Ok(request)) => {
            let mut pipeline = crate::copy_of_graph(server)?;
            let outcome = mizzen_explain::explain(&mut pipeline, server.settings(), &request);
            Some(outcome.map_err(|error| error.to_string()))
        }
        Some(Err(problem)) => Some(Err(problem)),
        None => None,
    };
    Some(html! {
        (layout::heading("Explain", SUMMARY))
        (form(query))
        @match outcome {
            Some(Ok(explanation)) => (answer::of(server, explanation)),
            Some(Err(problem)) => p.problem.bad role="alert" { (problem) },
            None => {}
        }
    })
}

fn request(query: &Query) -> Result<Request, String> {
    let lines = query.get("headers").lines().filter(|line| !line.trim().is_empty());
    let headers = lines.map(mizzen_explain::header).collect::<Result<_, _>>();
    let claims = query.given("claims").map(serde_json::from_str).transpose();
    Ok(Request {
        from: query.get("from").to_owned(),
        url: query.get("url").to_owned(),
        via: query.given("via").map(String::from),
        method: query.get("method").to_owned(),
        headers: headers.map_err(|error| error.to_string())?,
        claims: claims.map_err(|error| format!("the claims are not a JSON object: {error}"))?,
    })
}

fn form(query: &Query) -> Markup {
    let line = |name, label, example, is_required| {
        html! {
            label class=(name) {
                (label)
                input name=(name) value=(query.get(name)) placeholder=(example)
                    required[is_required] spellcheck="false";
            }
        }
    };
    let lines = |name, label, example| {
        html! {
            label {
                (label)
                textarea name=(name) placeholder=(example) rows="3" spellcheck="false" {
                    (query.get(name))
                }
            }
        }
    };
    let has_more = ["headers", "claims", "via"].iter().any(|name| query.given(name).is_some());
    html! {
        form.card.request action=(Page::Explain.path()) {
            div.fields {
                (line("from", "From", "NAMESPACE/POD, or an address", true))
                (line("method", "Method", "GET", false))
                (line("url", "URL", "http://SERVICE.NAMESPACE:PORT/PATH", true))
                button { "Explain" }
            }
            details open[has_more] {
                summary { "Headers, token and gateway" }
                div.fields {
                    (lines("headers", "Headers, one on each line", "x-user: ada"))
                    (lines("claims", "Claims of a valid token", r#"{"iss": "https://login.example", "sub": "ada"}"#))
                    (line("via", "Through the gateway", "NAMESPACE/NAME", false))
                }
            }
        }
    }
}
