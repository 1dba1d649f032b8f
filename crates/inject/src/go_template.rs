//! Templates from the injector's ConfigMap, in Go's language.

mod arguments;
mod collections;
mod data;
mod gateway_data;
mod istio;
mod logic;
mod masking;
mod strings;

use std::sync::LazyLock;
use std::time::Duration;

use gtmpl_ng::{Context, Limits, Template, Value};
use mizzen_api::yaml;
use regex::bytes::{Captures, Regex};

use self::arguments::pattern;
use crate::deployment::Site;
use crate::input::Input;

/// Nearly all that the API server would store of a pod.
const MOST_BYTES: usize = 1 << 20;
const MOST_ITERATIONS: usize = 100_000;
/// Well within the ten seconds that an API server gives a webhook.
const DEADLINE: Duration = Duration::from_secs(3);

pub(crate) struct GoTemplate {
    pub source: String,
    parsed: Template,
}

impl GoTemplate {
    /// An error names every function that is missing, and not only the first.
    pub(crate) fn compile(source: String) -> Result<Self, String> {
        let limits = Limits::DEFAULT
            .with_output_bytes(MOST_BYTES)
            .with_function_output(4 * MOST_BYTES)
            .with_total_iterations(MOST_ITERATIONS)
            .with_deadline(DEADLINE);
        let mut parsed = Template::with_limits(limits);
        for functions in
            [logic::FUNCTIONS, strings::FUNCTIONS, collections::FUNCTIONS, istio::FUNCTIONS]
        {
            parsed.add_funcs(functions);
        }
        let (text, mut missing) = (adapted(&source), Vec::new());
        while let Err(error) = parsed.parse(text.as_str()) {
            let error = error.to_string();
            let rest = error.rsplit_once("function ").map(|(_, rest)| rest);
            match rest.and_then(|rest| rest.strip_suffix(" not defined")) {
                Some(name) if !parsed.funcs.contains_key(name) => {
                    parsed.add_func(name, |_| Ok(Value::Nil));
                    missing.push(name.to_owned());
                }
                _ => return Err(error),
            }
        }
        match missing.is_empty() {
            true => Ok(Self { source, parsed }),
            false => Err(format!("it calls functions that Mizzen lacks: {}", missing.join(", "))),
        }
    }

    /// A partial pod.
    pub(crate) fn render(&self, input: &Input<'_>) -> Result<serde_json::Value, String> {
        Ok(document(&self.run(data::of(input))?)?.unwrap_or_else(|| serde_json::json!({})))
    }

    /// Whole objects. A Gateway's text cannot start one, since its line breaks are masked.
    pub(crate) fn render_for_gateway(
        &self,
        input: &Input<'_>,
        site: &Site<'_>,
    ) -> Result<Vec<serde_json::Value>, String> {
        let text = self.run(gateway_data::of(input, site))?;
        let lines = Vec::from_iter(text.split_inclusive('\n'));
        let documents = lines.split(|line| line.starts_with("---"));
        documents.filter_map(|lines| document(&lines.concat()).transpose()).collect()
    }

    fn run(&self, data: Value) -> Result<String, String> {
        let text = self.parsed.render(&Context::from(data));
        text.map_err(|error| masking::unmask(&format!("{:.500}", error.to_string())).into_owned())
    }
}

/// Nothing for one that is empty.
fn document(text: &str) -> Result<Option<serde_json::Value>, String> {
    let mut value = yaml::parse_keeping_nulls(text)
        .map_err(|error| format!("its output is not YAML: {:.500}", error.to_string()))?;
    masking::unmask_all(&mut value);
    match value {
        serde_json::Value::Null => Ok(None),
        map if map.is_object() => Ok(Some(map)),
        _ => Err("its output is not a map".into()),
    }
}

/// Our data has no methods, so `.GetTracing` becomes `.Tracing`, and an enum is its own `.String`.
/// A function gets a copy of each argument, so `annotation` is given no more than it reads.
fn adapted(source: &str) -> String {
    const STRING: &str = r#""(?:[^"\\]|\\.)*"|`[^`]*`"#;
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"(?s)\{\{.*?\}\}".to_owned(),
            format!(r"({STRING})|(\.)Get([A-Z])|\b\.String\b"),
            format!(r"{STRING}|(\bannotation\s+\$?\.ObjectMeta)\s"),
        ]
        .map(|written| pattern(&written).expect("the patterns are valid"))
    });
    let [action, method, annotation] = &*PATTERNS;
    let narrowed = |found: &Captures<'_>| match found.get(1) {
        Some(call) => [call.as_bytes(), b".Annotations", &found[0][call.len()..]].concat(),
        None => found[0].to_vec(),
    };
    let rewritten = action.replace_all(source.as_bytes(), |found: &Captures<'_>| {
        let with_fields = method.replace_all(&found[0], &b"$1$2$3"[..]);
        annotation.replace_all(&with_fields, narrowed).into_owned()
    });
    String::from_utf8_lossy(&rewritten).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_render_is_stopped_at_its_deadline() {
        let mut template = GoTemplate::compile("{{ range 3 }}a{{ end }}".into()).unwrap();
        assert_eq!(template.run(Value::Nil).unwrap(), "aaa");
        // The engine reads the real clock, so the deadline is brought forward.
        let deadline = template.parsed.limits.deadline.replace(Duration::ZERO);
        assert_eq!(deadline, Some(Duration::from_secs(3)));
        let error = template.run(Value::Nil).unwrap_err();
        assert!(error.contains("did not finish"), "{error}");
    }
}
