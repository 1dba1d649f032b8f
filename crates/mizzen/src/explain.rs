//! `mizzen explain`: what becomes of a request, and why.

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use mizzen_api::Severity;
use mizzen_explain::{Request, Tone, Verdict};
use mizzen_mesh::Settings;
use serde_json::{Map, Value};

use crate::offline::{self, Evaluation, Objects};
use crate::output::{self, BAD, FAINT, GOOD, NAME, Output, PLAIN, STRONG, Style, WARNING};
use crate::{Outcome, environment};

const ERRORS_SHOWN: usize = 5;

#[derive(Args)]
pub(crate) struct Arguments {
    /// What the client asks for: http, https, grpc, tls or tcp://HOST[:PORT][/PATH]
    url: String,
    /// The client: NAMESPACE/POD, NAMESPACE/WORKLOAD, gateway/NAMESPACE/NAME or an IP address
    #[arg(long, value_name = "SOURCE")]
    from: String,
    /// The gateway that the URL's host resolves to
    #[arg(long, value_name = "NAMESPACE/NAME")]
    via: Option<String>,
    /// The request's method [default: GET, or POST for gRPC]
    #[arg(short = 'X', long)]
    method: Option<String>,
    /// A header of the request. Repeat it for more
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = mizzen_explain::header)]
    headers: Vec<(String, String)>,
    /// A claim of a valid bearer token. Repeat it for more. A list or an object is given in JSON
    #[arg(long = "claim", value_name = "NAME=VALUE", value_parser = claim)]
    claims: Vec<(String, Value)>,
    /// Exit with 1 unless the request is certain to meet this fate
    #[arg(long, value_name = "VERDICT")]
    expect: Option<Expectation>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    objects: Objects,
}

#[derive(Clone, Copy, ValueEnum)]
enum Expectation {
    Allow,
    Deny,
}

fn claim(written: &str) -> Result<(String, Value)> {
    let (name, value) = written.split_once('=').context("it is not NAME=VALUE")?;
    let is_json = value.starts_with(['[', '{', '"']) || matches!(value, "true" | "false");
    Ok((name.into(), if is_json { serde_json::from_str(value)? } else { value.into() }))
}

pub(crate) async fn run(arguments: Arguments) -> Result<Outcome> {
    let Arguments { url, from, via, method, headers, claims, expect, output, objects } = arguments;
    offline::start();
    let claims = (!claims.is_empty()).then(|| Map::from_iter(claims));
    let request = Request { from, url, via, method: method.unwrap_or_default(), headers, claims };
    // Ambient pods exist only where it is on, and it changes nothing for the others.
    let ambient = environment::flag("PILOT_ENABLE_AMBIENT", true)?;
    let settings = Settings { ambient, ..objects.mesh.settings()? };
    let mut evaluation = objects.evaluate_under(settings).await?;
    let has_errors = report_errors(&evaluation);

    let Evaluation { pipeline, settings, files, .. } = &mut evaluation;
    let mut explanation = mizzen_explain::explain(pipeline, settings, &request)?;
    explanation.locate(|object, field| Some(files.as_ref()?.position(object, field)?.to_string()));
    output.print(&explanation, |page| {
        for line in explanation.lines() {
            for (tone, text) in line {
                page.put(style(tone), text);
            }
            page.end();
        }
    })?;
    let expected = match expect {
        Some(Expectation::Allow) => Verdict::Allow,
        Some(Expectation::Deny) => Verdict::Deny,
        None => return Ok(if has_errors { Outcome::Findings } else { Outcome::Clean }),
    };
    if explanation.verdict == expected {
        return Ok(Outcome::Clean);
    }
    eprintln!("expected the verdict \"{expected}\", and it is \"{}\"", explanation.verdict);
    Ok(Outcome::Findings)
}

/// An object that could not be read may be the very reason. Says whether there are any.
fn report_errors(Evaluation { pipeline, files, .. }: &Evaluation) -> bool {
    let errors = pipeline.graph.diagnostics().filter(|it| it.severity == Severity::Error);
    let errors = Vec::from_iter(errors);
    for error in errors.iter().take(ERRORS_SHOWN) {
        eprintln!("error: {}", output::harmless(&output::located(error, files.as_ref())));
    }
    if errors.len() > ERRORS_SHOWN {
        eprintln!("note: `mizzen check` shows all {} errors", errors.len());
    }
    !errors.is_empty()
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => PLAIN,
        Tone::Heading => STRONG,
        Tone::Label => FAINT,
        Tone::Object => NAME,
        Tone::Verdict(Verdict::Allow) => GOOD.bold(),
        Tone::Verdict(Verdict::Deny | Verdict::Fail) => BAD.bold(),
        Tone::Verdict(Verdict::Depends | Verdict::Unknown) => WARNING.bold(),
    }
}
