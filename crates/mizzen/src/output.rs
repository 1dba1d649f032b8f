//! How a command speaks: to people by default, and to programs with `-o`.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::io;
use std::time::Duration;

use anstyle::AnsiColor;
pub(crate) use anstyle::Style;
use anyhow::Result;
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use mizzen_api::{Diagnostic, Subject};
use mizzen_source::files::Files;
use serde::Serialize;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = PLAIN.bold();
pub(crate) const FAINT: Style = PLAIN.dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const NAME: Style = AnsiColor::Cyan.on_default();

const TICK: Duration = Duration::from_millis(100);

#[derive(Args, Clone, Copy)]
pub(crate) struct Output {
    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Reader,
}

#[derive(Clone, Copy, ValueEnum)]
enum Reader {
    Text,
    Json,
    Yaml,
}

impl Output {
    /// Prints `report`, or for a person what `write` makes of it.
    pub(crate) fn print(
        self,
        report: &impl Serialize,
        write: impl FnOnce(&mut Page),
    ) -> Result<()> {
        let text = match self.output {
            Reader::Json => Format::Json.text(report)?,
            Reader::Yaml => Format::Yaml.text(report)?,
            Reader::Text => {
                let mut page = Page::default();
                write(&mut page);
                return print_to(anstream::stdout(), &page.0);
            }
        };
        print(&text)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
}

impl Format {
    pub(crate) fn text(self, value: &impl Serialize) -> Result<String> {
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => serde_saphyr::to_string(value)?,
        })
    }
}

pub(crate) fn print(text: &str) -> Result<()> {
    print_to(io::stdout(), text)
}

/// A reader that stops early, such as `head`, is not an error.
fn print_to(mut out: impl io::Write, text: &str) -> Result<()> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// Text for a terminal. Its styles are stripped on the way to anything else.
#[derive(Default)]
pub(crate) struct Page(String);

impl Page {
    pub(crate) fn put(&mut self, style: Style, text: impl Display) -> &mut Self {
        let _ = write!(self.0, "{style}{}{style:#}", harmless(&text.to_string()));
        self
    }

    pub(crate) fn plain(&mut self, text: impl Display) -> &mut Self {
        self.put(PLAIN, text)
    }

    /// Ends a line.
    pub(crate) fn end(&mut self) -> &mut Self {
        self.rendered("\n")
    }

    pub(crate) fn line(&mut self, text: impl Display) -> &mut Self {
        self.plain(text).end()
    }

    /// For a renderer's output, whose input has been made [`harmless`].
    pub(crate) fn rendered(&mut self, text: &str) -> &mut Self {
        self.0.push_str(text);
        self
    }

    pub(crate) fn table(
        &mut self,
        heads: &[&str],
        rows: impl IntoIterator<Item = Vec<(Style, String)>>,
    ) -> &mut Self {
        let heads = Vec::from_iter(heads.iter().map(|head| (STRONG, head.to_string())));
        let mut widths = vec![0; heads.len()];
        let rows = Vec::from_iter([heads].into_iter().chain(rows));
        let width_of = |cell: &str| harmless(cell).chars().count();
        for row in &rows {
            for (width, (_, cell)) in widths.iter_mut().zip(row) {
                *width = width_of(cell).max(*width);
            }
        }
        for row in &rows {
            let mut gap = 0;
            for (width, (style, cell)) in widths.iter().zip(row) {
                if !cell.is_empty() {
                    self.plain(" ".repeat(std::mem::take(&mut gap))).put(*style, cell);
                }
                gap += width - width_of(cell) + 2;
            }
            self.end();
        }
        self
    }
}

/// Text that cannot move the cursor, start a line or change the direction of what follows.
pub(crate) fn harmless(text: &str) -> Cow<'_, str> {
    let acts = |character: char| {
        character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(acts) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        match acts(character) {
            true => escaped.extend(character.escape_default()),
            false => escaped.push(character),
        }
    }
    escaped.into()
}

/// A diagnostic, behind the file and line of its object if it came from one.
pub(crate) fn located(diagnostic: &Diagnostic, files: Option<&Files>) -> String {
    let location = match (&diagnostic.subject, files) {
        (Subject::Object(object), Some(files)) => files.location(object),
        _ => None,
    };
    location.map_or_else(|| diagnostic.to_string(), |location| format!("{location}: {diagnostic}"))
}

pub(crate) fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// A bar, or with no total a spinner. It is drawn only if standard error is a terminal, and goes
/// when it is dropped.
pub(crate) fn progress(activity: &'static str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {pos}/{len}"),
        None => (ProgressBar::new_spinner(), "{spinner} {wide_msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("both templates are valid");
    let bar = bar.with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(TICK);
    }
    bar
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_cannot_act_on_the_terminal() {
        let mut page = Page::default();
        page.put(BAD, "é\x1b[2J\r\n\u{9b}\u{202e}").end();
        assert_eq!(page.0, "\x1b[31mé\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}\x1b[0m\n");
    }

    #[test]
    fn columns_line_up_and_rows_end_with_their_last_word() {
        let rows = [["a\tb", "", "x"], ["c", "d", ""]];
        let mut page = Page::default();
        page.table(&["A", "B", "C"], rows.map(|row| row.map(|it| (GOOD, it.to_owned())).into()));
        let text = anstream::adapter::strip_str(&page.0).to_string();
        assert_eq!(text, "A     B  C\na\\tb     x\nc     d\n");
    }
}
