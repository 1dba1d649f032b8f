//! What `diff` found, and how it reads.

use std::collections::BTreeSet;

use mizzen_explain::Verdict;
use mizzen_inspect::changes::{Action, Audience, Change, Drain, Edit};
use mizzen_wire::type_url::short_name;
use serde::Serialize;
use serde_json::Value;

use super::paths::Paths;
use super::proposal::Edited;
use crate::output::{BAD, FAINT, GOOD, NAME, Page, STRONG, Style, WARNING, count};

const MOST_NAMES: usize = 4;
const MOST_FIELDS: usize = 4;
const MOST_ENTRIES: usize = 20;
const LONGEST_VALUE: usize = 100;

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) objects: Vec<Edited>,
    /// The errors and warnings that are new.
    pub(super) problems: Vec<String>,
    /// How many were looked at. All ztunnels count as one.
    pub(super) proxies: usize,
    pub(super) audiences: Vec<Audience>,
    /// Absent if they were not worked out.
    pub(super) paths: Option<Vec<Paths>>,
    pub(super) notes: Vec<String>,
}

struct Writer<'a> {
    page: &'a mut Page,
    is_whole: bool,
    has_cut: bool,
}

impl Report {
    pub(super) fn is_empty(&self) -> bool {
        self.problems.is_empty()
            && self.audiences.is_empty()
            && self.paths.iter().all(Vec::is_empty)
    }

    pub(super) fn write(&self, page: &mut Page, is_whole: bool) {
        let mut writer = Writer { page, is_whole, has_cut: false };
        writer.list("", &self.objects, MOST_ENTRIES, |writer, Edited { object, action }| {
            writer.action(*action).plain(" ").line(object);
        });
        for problem in &self.problems {
            writer.page.put(WARNING, problem).end();
        }
        writer.list("\n", &self.audiences, MOST_ENTRIES, Writer::audience);
        let paths = self.paths.as_deref().unwrap_or_default();
        if !paths.is_empty() {
            writer.page.end().put(STRONG, "Paths").end();
            writer.list("  ", paths, MOST_ENTRIES, Writer::paths);
        }

        let has_cut = writer.has_cut;
        let proxies = |is_counted: fn(&Change) -> bool| {
            let counted = self.audiences.iter().filter(|it| it.changes.iter().any(is_counted));
            BTreeSet::from_iter(counted.flat_map(|audience| &audience.proxies)).len()
        };
        if !self.objects.is_empty() || !self.is_empty() {
            page.end();
        }
        let (changed, all) = (proxies(|_| true), count(self.proxies, "proxy", "proxies"));
        page.put(STRONG, format_args!("{changed} of {all} would be sent changes"));
        page.plain(format_args!(
            ", and {} would drain connections.",
            proxies(|it| it.drain.is_some())
        ));
        if self.paths.is_some() {
            let changed = paths.iter().map(|paths| paths.from.len()).sum();
            page.plain(format_args!(" {} would change.", count(changed, "path", "paths")));
        }
        page.end();
        let advice = has_cut.then_some("--all prints what is left out");
        for note in self.notes.iter().map(String::as_str).chain(advice) {
            page.put(FAINT, format_args!("note: {note}")).end();
        }
    }
}

impl Writer<'_> {
    /// How many of `all` to show.
    fn limit(&mut self, all: usize, most: usize) -> usize {
        let shown = if self.is_whole { all } else { all.min(most) };
        self.has_cut |= shown < all;
        shown
    }

    fn list<T>(&mut self, lead: &'static str, items: &[T], most: usize, write: fn(&mut Self, &T)) {
        let shown = self.limit(items.len(), most);
        for item in &items[..shown] {
            self.page.rendered(lead);
            write(self, item);
        }
        if shown < items.len() {
            self.page
                .rendered(lead)
                .put(FAINT, format_args!("and {} more", items.len() - shown))
                .end();
        }
    }

    fn names(&mut self, names: &[String]) -> String {
        let shown = self.limit(names.len(), MOST_NAMES);
        match names.len() - shown {
            0 => names.join(", "),
            rest => format!("{} and {rest} more", names[..shown].join(", ")),
        }
    }

    fn action(&mut self, action: Action) -> &mut Page {
        match action {
            Action::Added => self.page.put(GOOD, "+"),
            Action::Changed => self.page.put(WARNING, "~"),
            Action::Removed => self.page.put(BAD, "-"),
            Action::Resent => self.page.put(FAINT, "="),
        }
    }

    fn audience(&mut self, Audience { proxies, changes }: &Audience) {
        let names = self.names(proxies);
        self.page.put(NAME.bold(), names).end();
        // What drains comes first, so that it is not what gets left out.
        let mut changes = Vec::from_iter(changes);
        changes.sort_by_key(|change| (change.drain.is_none(), change.action == Action::Resent));
        self.list("  ", &changes, MOST_ENTRIES, |writer, change| writer.change(change));
    }

    fn change(&mut self, Change { type_url, name, action, fields, drain }: &Change) {
        let remark = match drain {
            Some(Drain::Listener) => Some((BAD, "drains all its connections".to_owned())),
            Some(Drain::Chains(chains)) => {
                let named = BTreeSet::from_iter(chains.iter().filter(|name| !name.is_empty()));
                let names = self.names(&Vec::from_iter(named.into_iter().cloned()));
                let chains = count(chains.len(), "filter chain", "filter chains");
                Some((BAD, format!("drains {chains}: {names}").trim_end_matches([':', ' ']).into()))
            }
            None => (*action == Action::Resent).then(|| (FAINT, "sent again".to_owned())),
        };
        self.action(*action).plain(format!(" {} {name}", short_name(type_url)).trim_end());
        if let Some((style, remark)) = remark {
            self.page.plain("  ").put(style, format_args!("({remark})"));
        }
        self.page.end();
        self.list("      ", fields, MOST_FIELDS, |writer, Edit { field, before, after }| {
            writer.page.line(field);
            writer.value(BAD, '-', before.as_ref());
            writer.value(GOOD, '+', after.as_ref());
        });
    }

    fn value(&mut self, style: Style, sign: char, value: Option<&Value>) {
        let Some(text) = value.map(Value::to_string) else { return };
        let shown = &text[..text.floor_char_boundary(self.limit(text.len(), LONGEST_VALUE))];
        let rest = if shown.len() < text.len() { "..." } else { "" };
        self.page.plain("        ").put(style, format_args!("{sign} {shown}{rest}")).end();
    }

    fn paths(&mut self, Paths { from, to, before, after, cause }: &Paths) {
        let [(_, was), (style, is)] = [before, after].map(|verdict| match verdict {
            Some(Verdict::Allow) => (GOOD, "allowed"),
            Some(Verdict::Deny) => (BAD, "denied"),
            Some(Verdict::Fail) => (BAD, "failing"),
            Some(Verdict::Depends) => (WARNING, "allowed for some requests"),
            Some(Verdict::Unknown) => (WARNING, "up to an extension"),
            None => (WARNING, "absent"),
        });
        let from = self.names(from);
        self.page.plain(format_args!("{from} -> {to}: ")).put(style, is);
        self.page.line(format_args!(", was {was}"));
        if let Some(cause) = cause {
            self.page.plain("      ").put(FAINT, cause).end();
        }
    }
}
