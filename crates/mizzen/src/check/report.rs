//! The findings, for a program and for a person.

use mizzen_api::{Position, Severity};
use mizzen_check::{Finding, Name, Subject};
use mizzen_collections::Text;
use serde::Serialize;

use crate::output::{self, BAD, FAINT, GOOD, NAME, Page, STRONG, Style, WARNING};

#[derive(Serialize)]
pub(super) struct Report {
    /// How many were checked.
    objects: usize,
    findings: Vec<Entry>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    code: &'static str,
    #[serde(serialize_with = "by_name")]
    severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<Name>,
    /// What it is about, if that is no object.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Text>,
    field: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<Position>,
    istio_codes: &'static [&'static str],
}

fn by_name<S: serde::Serializer>(severity: &Severity, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(severity.name())
}

impl Report {
    pub(super) fn new(
        objects: usize,
        findings: Vec<Finding>,
        locate: impl Fn(&Finding) -> Option<Position>,
    ) -> Self {
        let entry = |finding: Finding| {
            let position = locate(&finding);
            let Finding { subject, field, code, severity, message, istio_codes } = finding;
            let (object, source) = match subject {
                Subject::Object(name) => (Some(name), None),
                Subject::Named(name) => (None, Some(name)),
            };
            let code = code.name();
            Entry { code, severity, object, source, field, message, position, istio_codes }
        };
        let mut findings = Vec::from_iter(findings.into_iter().map(entry));
        // The worst come last, where a terminal leaves them in sight.
        findings.sort_by(|left, right| {
            (right.severity, &left.position).cmp(&(left.severity, &right.position))
        });
        Self { objects, findings }
    }

    pub(super) fn write(&self, page: &mut Page) {
        self.findings.iter().for_each(|entry| entry.write(page));
        let counts = Severity::ALL.map(|severity| {
            let count = self.findings.iter().filter(|it| it.severity == severity).count();
            (count > 0)
                .then(|| output::count(count, severity.name(), &format!("{}s", severity.name())))
        });
        let objects = output::count(self.objects, "object", "objects");
        match self.findings.last() {
            None => page.put(GOOD, format_args!("No findings in {objects}.")),
            Some(worst) => {
                let counts = Vec::from_iter(counts.into_iter().flatten()).join(", ");
                page.put(style(worst.severity), format_args!("{counts} in {objects}."))
            }
        }
        .end();
    }
}

impl Entry {
    fn write(&self, page: &mut Page) {
        let style = style(self.severity);
        page.put(style, format_args!("{}[{}]", self.severity.name(), self.code));
        page.put(STRONG, format_args!(": {}", self.message)).end();
        let number = self.position.as_ref().map(|it| it.line.to_string()).unwrap_or_default();
        let margin = " ".repeat(number.len());
        page.put(FAINT, format_args!("{margin}--> "));
        match (&self.position, &self.source) {
            (Some(Position { file, line, column, .. }), _) => {
                page.plain(format_args!("{file}:{line}:{column}"))
            }
            (None, source) => page.plain(source.as_deref().unwrap_or_default()),
        };
        if let Some(object) = &self.object {
            page.plain(if self.position.is_some() { ": " } else { "" }).put(NAME, object);
        }
        if !self.field.is_empty() {
            page.plain(": ").plain(&self.field);
        }
        page.end();
        if let Some(Position { text, column, width, .. }) =
            self.position.as_ref().filter(|it| !it.text.is_empty())
        {
            let text = text.replace('\t', " ");
            // An escaped character takes several columns.
            let columns = |count| {
                output::harmless(&String::from_iter(text.chars().take(count))).chars().count()
            };
            let (before, through) = (columns(column - 1), columns(column - 1 + width));
            page.put(FAINT, format_args!("{number} | ")).line(&text);
            page.put(FAINT, format_args!("{margin} | ")).plain(" ".repeat(before));
            page.put(style, "^".repeat((through - before).max(1))).end();
        }
        page.end();
    }
}

fn style(severity: Severity) -> Style {
    match severity {
        Severity::Error => BAD,
        Severity::Warning => WARNING,
        Severity::Note => NAME,
    }
    .bold()
}
