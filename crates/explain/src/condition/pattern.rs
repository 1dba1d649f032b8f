//! Tests of one string.

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;

use mizzen_api::re2;
use regex::Regex;

use super::Truth;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    Exact,
    Prefix,
    Suffix,
    Contains,
    /// In RE2's syntax, for the whole string.
    Regex,
    /// A path in which `*` is a segment and `**` is any number of them.
    Template,
    NotEmpty,
    Unknown,
}

#[derive(Clone)]
pub(crate) struct Pattern(Rc<Parts>);

struct Parts {
    form: Form,
    text: String,
    ignores_case: bool,
    compiled: OnceCell<Option<Regex>>,
}

/// Reads RE2's syntax. The result matches anywhere, unless it is for the `whole` string.
pub(crate) fn compile(pattern: &str, whole: bool) -> Option<Regex> {
    let common = re2::in_common_syntax(pattern).ok()?;
    Regex::new(&if whole { format!(r"\A(?:{common})\z") } else { common }).ok()
}

impl Pattern {
    pub(crate) fn new(form: Form, text: &str) -> Self {
        Self::with_case(form, text, false)
    }

    pub(crate) fn with_case(form: Form, text: &str, ignores_case: bool) -> Self {
        let ignores_case = ignores_case && form != Form::Regex;
        let text = if ignores_case { text.to_ascii_lowercase() } else { text.into() };
        Self(Rc::new(Parts { form, text, ignores_case, compiled: OnceCell::new() }))
    }

    pub(crate) fn anything() -> Self {
        Self::new(Form::Prefix, "")
    }

    pub(crate) fn of_account(namespace: &str, account: &str) -> Self {
        Self::new(Form::Suffix, &format!("/ns/{namespace}/sa/{account}"))
    }

    pub(crate) fn parts(&self) -> (Form, &str) {
        (self.0.form, &self.0.text)
    }

    pub(super) fn takes_every_path(&self) -> bool {
        matches!(self.parts(), (Form::Prefix, "" | "/") | (Form::Regex, ".*") | (Form::NotEmpty, _))
    }

    pub(crate) fn matches(&self, value: &str) -> Truth {
        let Parts { form, text, ignores_case, compiled } = &*self.0;
        let lowered = ignores_case.then(|| value.to_ascii_lowercase());
        let value = lowered.as_deref().unwrap_or(value);
        Some(match form {
            Form::Exact => value == text,
            Form::Prefix => value.starts_with(text),
            Form::Suffix => value.ends_with(text),
            Form::Contains => value.contains(text),
            Form::Regex => compiled.get_or_init(|| compile(text, true)).as_ref()?.is_match(value),
            Form::Template => compiled.get_or_init(|| template(text)).as_ref()?.is_match(value),
            Form::NotEmpty => !value.is_empty(),
            Form::Unknown => return None,
        })
    }
}

fn template(text: &str) -> Option<Regex> {
    const IN_SEGMENT: &str = r"a-zA-Z0-9\-._~%!$&'()+,;:@=*";
    if text.contains('{') {
        return None;
    }
    let segment = |written: &str| match (written.strip_prefix("**"), written.strip_prefix('*')) {
        (Some(suffix), _) => format!("[{IN_SEGMENT}/]*{}", re2::quote(suffix)),
        (None, Some(suffix)) => format!("[{IN_SEGMENT}]+{}", re2::quote(suffix)),
        (None, None) => re2::quote(written),
    };
    compile(&Vec::from_iter(text.split('/').map(segment)).join("/"), true)
}

/// As a policy would write it.
impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (Form::Exact, "") => formatter.write_str("\"\""),
            (Form::Exact, text) => formatter.write_str(text),
            (Form::Prefix, "") | (Form::NotEmpty, _) => formatter.write_str("any"),
            (Form::Prefix, text) => write!(formatter, "{text}*"),
            (Form::Suffix, text) => write!(formatter, "*{text}"),
            (Form::Contains, text) => write!(formatter, "*{text}*"),
            (Form::Regex | Form::Template, text) => write!(formatter, "a match for {text}"),
            (Form::Unknown, _) => formatter.write_str("what an extension accepts"),
        }
    }
}
