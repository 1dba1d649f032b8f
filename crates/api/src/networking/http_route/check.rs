//! Finds what in an HTTP rule would make Envoy reject the whole route table.

use std::collections::BTreeMap;

use mizzen_collections::Text;

use super::{HttpMatch, HttpRoute, LARGEST_RESPONSE_BODY, claim_path};
use crate::networking::{
    FaultInjection, HeaderOperations, Headers, Retries, StringMatch, is_reserved_header,
};
use crate::{Duration, re2, substitution};

pub(in crate::networking) const LONGEST_HEADER: usize = 16_384;
const LONGEST_PARAMETER_NAME: usize = 1024;
const MOST_ADDED_HEADERS: usize = 1000;

/// A value that Envoy rejects.
#[derive(Debug, PartialEq)]
pub struct Flaw {
    /// From the rule or the match that was checked.
    pub field: String,
    /// The end of a sentence about the value.
    pub problem: String,
}

type Verdict = Result<(), Flaw>;

fn at(field: impl Into<String>, outcome: Result<(), String>) -> Verdict {
    outcome.map_err(|problem| Flaw { field: field.into(), problem })
}

fn within(field: &str, verdict: Verdict) -> Verdict {
    verdict.map_err(|flaw| Flaw { field: format!("{field}.{}", flaw.field), ..flaw })
}

fn require(field: &str, holds: bool, problem: &str) -> Verdict {
    at(field, if holds { Ok(()) } else { Err(problem.into()) })
}

fn one_line(field: &str, text: &str) -> Verdict {
    require(field, !text.contains(['\0', '\r', '\n']), "has a line break or a null")
}

fn header_name(field: &str, name: &str) -> Verdict {
    require(field, !name.is_empty(), "has an empty name")?;
    one_line(field, name)
}

fn added_header(field: &str, name: &str, value: &str) -> Verdict {
    header_name(field, name)?;
    require(field, name.len().max(value.len()) <= LONGEST_HEADER, "is too long")?;
    one_line(field, value)?;
    at(field, substitution::check(value))
}

/// Whether Envoy takes this as a header to add to a request.
pub fn is_addable_header(name: &str, value: &str) -> bool {
    !is_reserved_header(name) && added_header("", name, value).is_ok()
}

fn status(field: &str, code: i64) -> Verdict {
    require(field, (200..600).contains(&code), "is not from 200 to 599")
}

fn not_negative(field: &str, span: Option<Duration>) -> Verdict {
    require(field, !span.is_some_and(Duration::is_negative), "is negative")
}

fn positive(field: &str, span: Option<Duration>) -> Verdict {
    require(field, span.is_none_or(Duration::is_positive), "is not longer than zero")
}

fn string(field: &str, test: &StringMatch) -> Verdict {
    match test {
        StringMatch::Any | StringMatch::Exact(_) => Ok(()),
        StringMatch::Prefix(text) => {
            require(&format!("{field}.prefix"), !text.is_empty(), "is empty")
        }
        StringMatch::Regex(pattern) => at(format!("{field}.regex"), re2::check(pattern)),
    }
}

fn string_or_presence(field: &str, test: &StringMatch) -> Verdict {
    if test.asks_only_presence() { Ok(()) } else { string(field, test) }
}

fn header_tests(field: &str, tests: &BTreeMap<Text, StringMatch>) -> Verdict {
    tests.iter().try_for_each(|(name, test)| {
        let field = &format!("{field}.{}", name.escape_debug());
        let Some(path) = claim_path(name) else {
            header_name(field, name)?;
            return string_or_presence(field, test);
        };
        require(field, !path.contains(&""), "names an empty claim")?;
        require(field, *test != StringMatch::Any, "has no value for the claim")?;
        string(field, test)
    })
}

impl HttpMatch {
    pub fn check(&self) -> Result<(), Flaw> {
        if let Some(pattern @ StringMatch::Regex(_)) = &self.uri {
            string("uri", pattern)?;
        }
        for (field, test) in
            [("scheme", &self.scheme), ("method", &self.method), ("authority", &self.authority)]
        {
            test.iter().try_for_each(|test| string_or_presence(field, test))?;
        }
        header_tests("headers", &self.headers)?;
        header_tests("withoutHeaders", &self.without_headers)?;
        self.query_params.iter().try_for_each(|(name, test)| {
            let fits = (1..=LONGEST_PARAMETER_NAME).contains(&name.len());
            require("queryParams", fits, "has a name that is empty or too long")?;
            string_or_presence(&format!("queryParams.{name}"), test)
        })
    }
}

impl HttpRoute {
    /// Checks all but its matches, and of that only what its action makes use of.
    pub fn check(&self) -> Result<(), Flaw> {
        if let Some(redirect) = &self.redirect {
            let is_known = [0, 301, 302, 303, 307, 308].contains(&redirect.redirect_code);
            require("redirect.redirectCode", is_known, "is not 301, 302, 303, 307 or 308")?;
            one_line("redirect.authority", &redirect.authority)?;
            one_line("redirect.uri", &redirect.uri)?;
        } else if let Some(response) = &self.direct_response {
            status("directResponse.status", response.status.into())?;
            let text = response.body.string.as_ref().map(|text| text.as_bytes());
            let size = text.or(response.body.bytes.as_deref()).map_or(0, <[u8]>::len);
            require(
                "directResponse.body",
                size <= LARGEST_RESPONSE_BODY as usize,
                "is over 1 MiB",
            )?;
        } else {
            self.check_forwarding()?;
        }
        within("headers", self.headers.as_deref().map_or(Ok(()), Headers::check))?;
        within("fault", self.fault.as_deref().map_or(Ok(()), FaultInjection::check))?;
        let mut origins = self.cors_policy.iter().flat_map(|cors| &cors.allow_origins).enumerate();
        origins.try_for_each(|(position, origin)| {
            string(&format!("corsPolicy.allowOrigins[{position}]"), origin)
        })
    }

    fn check_forwarding(&self) -> Verdict {
        if self.route.len() != 1 {
            let total: u64 =
                self.route.iter().map(|own| u64::from(own.weight.cast_unsigned())).sum();
            require("route", total > 0, "has no destination with a weight")?;
            require(
                "route",
                total <= u32::MAX.into(),
                "has weights that are negative or too large",
            )?;
        }
        for (position, route) in self.route.iter().enumerate() {
            if let Some(headers) = &route.headers
                && (route.weight != 0 || self.route.len() == 1)
            {
                within(&format!("route[{position}].headers"), headers.check())?;
            }
        }
        if let Some(rewrite) = &self.rewrite {
            one_line("rewrite.authority", &rewrite.authority)?;
            if let Some(replacement) = &rewrite.uri_regex_rewrite {
                at("rewrite.uriRegexRewrite.match", re2::check(&replacement.pattern))?;
                one_line("rewrite.uriRegexRewrite.rewrite", &replacement.rewrite)?;
            } else {
                one_line("rewrite.uri", &rewrite.uri)?;
            }
        }
        not_negative("timeout", self.timeout)?;
        within("retries", self.retries.as_deref().map_or(Ok(()), Retries::check))
    }
}

impl Retries {
    pub fn check(&self) -> Result<(), Flaw> {
        if self.attempts <= 0 {
            return Ok(());
        }
        not_negative("perTryTimeout", self.per_try_timeout)?;
        positive("backoff", self.backoff)
    }
}

impl FaultInjection {
    fn check(&self) -> Verdict {
        positive("delay.fixedDelay", self.delay.as_ref().and_then(|delay| delay.fixed_delay))?;
        let code = self.abort.as_ref().and_then(|abort| abort.http_status);
        code.map_or(Ok(()), |code| status("abort.httpStatus", code.into()))
    }
}

impl Headers {
    fn check(&self) -> Verdict {
        one_line("request", self.request.authority().map_or("", Text::as_str))?;
        within("request", self.request.check())?;
        within("response", self.response.check())
    }
}

impl HeaderOperations {
    fn check(&self) -> Verdict {
        require(
            "add",
            self.set.len() + self.add.len() <= MOST_ADDED_HEADERS,
            "has too many headers",
        )?;
        for (operation, headers) in [("set", &self.set), ("add", &self.add)] {
            for (name, value) in headers.iter().filter(|(name, _)| !is_reserved_header(name)) {
                added_header(&format!("{operation}.{}", name.escape_debug()), name, value)?;
            }
        }
        let mut removed = self.remove.iter().filter(|name| !is_reserved_header(name));
        removed.try_for_each(|name| header_name("remove", name))
    }
}
