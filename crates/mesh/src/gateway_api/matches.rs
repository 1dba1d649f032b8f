//! Which requests a rule of an HTTPRoute or a GRPCRoute takes.

use std::collections::BTreeMap;

use mizzen_api::gateway::{Method, RouteMatch, Test, TextMatch};
use mizzen_api::networking::{Flaw, HttpMatch, StringMatch};
use mizzen_api::re2;
use mizzen_collections::{Text, text};

use super::verdicts::Fault;

pub(super) fn convert(written: &RouteMatch, is_http: bool) -> Result<HttpMatch, Fault> {
    let mut condition = HttpMatch { headers: by_name(&written.headers)?, ..HttpMatch::default() };
    if is_http {
        condition.uri = Some(path(&written.path)?);
        condition.query_params = by_name(&written.query_params)?;
    }
    match (&written.method, is_http) {
        (None, _) => {}
        (Some(Method::Http(name)), true) => {
            condition.method = Some(StringMatch::Exact(name.clone()))
        }
        (Some(Method::Grpc { r#type, service, method }), false) => {
            condition.uri = Some(grpc_path(*r#type, service.as_deref(), method.as_deref())?);
        }
        _ => return Err(invalid("the method of a match has the wrong form")),
    }
    Ok(condition)
}

/// Envoy is stricter about a prefix of whole segments than about a plain one.
pub(super) fn check(condition: &HttpMatch) -> Result<(), Flaw> {
    if let Some(prefix) = segment_prefix(condition)
        && (prefix.len() < 2 || prefix.ends_with('/') || prefix.contains(['?', '#']))
    {
        return Err(Flaw { field: "path".into(), problem: "is no prefix of a path".into() });
    }
    condition.check()
}

/// The whole segments that a path must begin with, unless any path will do.
pub(super) fn segment_prefix(condition: &HttpMatch) -> Option<&str> {
    match &condition.uri {
        Some(StringMatch::Prefix(prefix)) if *prefix != "/" => Some(without_last_slash(prefix)),
        _ => None,
    }
}

pub(super) fn without_last_slash(path: &str) -> &str {
    path.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(path)
}

fn path(written: &TextMatch) -> Result<StringMatch, Fault> {
    let value = written.value.clone().unwrap_or_else(|| "/".into());
    match written.r#type.unwrap_or(Test::PathPrefix) {
        Test::PathPrefix => Ok(StringMatch::Prefix(without_last_slash(&value).into())),
        test => whole(test, value),
    }
}

fn by_name(tests: &[TextMatch]) -> Result<BTreeMap<Text, StringMatch>, Fault> {
    let convert = |TextMatch { r#type, name, value }: &TextMatch| {
        let test = whole(r#type.unwrap_or(Test::Exact), value.clone().unwrap_or_default())?;
        Ok((name.clone(), test))
    };
    tests.iter().map(convert).collect()
}

fn whole(test: Test, value: Text) -> Result<StringMatch, Fault> {
    match test {
        Test::Exact => Ok(StringMatch::Exact(value)),
        Test::RegularExpression => Ok(StringMatch::Regex(value)),
        Test::PathPrefix | Test::Unknown => Err(invalid("a match has an unknown type")),
    }
}

/// gRPC calls have the path `/SERVICE/METHOD`.
fn grpc_path(
    test: Option<Test>,
    service: Option<&str>,
    method: Option<&str>,
) -> Result<StringMatch, Fault> {
    match (test.unwrap_or(Test::Exact), service, method) {
        (_, None, None) => Err(invalid("a match names neither a service nor a method")),
        (Test::Exact, Some(service), None) => Ok(StringMatch::Prefix(text!("/{service}/"))),
        (Test::Exact, None, Some(method)) => {
            Ok(StringMatch::Regex(text!("/[^/]+/{}", re2::quote(method))))
        }
        (test, ..) => {
            whole(test, text!("/{}/{}", service.unwrap_or("[^/]+"), method.unwrap_or(".+")))
        }
    }
}

fn invalid(message: &str) -> Fault {
    Fault::new("InvalidConfiguration", message)
}
