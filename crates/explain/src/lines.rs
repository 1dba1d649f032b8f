//! An explanation as lines of text, for a terminal or a page.

use std::fmt;

use crate::{Cause, Explanation, Path, Verdict};

/// What a piece of a line is, for whoever colours it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Heading,
    Label,
    Object,
    Verdict(Verdict),
}

pub type Line = Vec<(Tone, String)>;

impl Explanation {
    /// What all its paths begin with is said once.
    pub fn lines(&self) -> Vec<Line> {
        let heading = format!("{} from {}", self.request, self.from);
        let mut lines = vec![vec![(Tone::Heading, heading)], Line::new()];
        if let [only] = &self.paths[..] {
            lines.extend(hops(only).into_iter().chain([Line::new()]).chain(ending(only)));
            return lines;
        }
        let all = Vec::from_iter(self.paths.iter().map(hops));
        let Some(first) = all.first() else { return lines };
        let is_shared = |&at: &usize| all.iter().all(|other| other.get(at) == first.get(at));
        let shared = (0..first.len()).take_while(is_shared).count();
        lines.extend_from_slice(&first[..shared]);
        for (path, own) in self.paths.iter().zip(&all) {
            let share = format!("{} of requests:", percent(path.share));
            lines.extend([Line::new(), vec![(Tone::Heading, share)]]);
            lines.extend(own[shared..].iter().cloned().chain(ending(path)));
        }
        let share_of = |verdict| -> f64 {
            self.paths.iter().filter(|it| it.verdict == verdict).map(|it| it.share).sum()
        };
        let verdicts = [Verdict::Allow, Verdict::Deny, Verdict::Fail, Verdict::Unknown];
        let shares = verdicts.into_iter().filter(|&verdict| share_of(verdict) > 0.0);
        let shares = shares.map(|verdict| format!("{} {verdict}", percent(share_of(verdict))));
        let summary = match &Vec::from_iter(shares)[..] {
            [_] => ": whichever way it goes".into(),
            several => format!(": {}", several.join(", ")),
        };
        lines.extend([Line::new(), vec![word(self.verdict), (Tone::Plain, summary)]]);
        lines
    }
}

fn hops(path: &Path) -> Vec<Line> {
    let mut lines = Vec::new();
    for hop in &path.hops {
        lines.push(vec![(Tone::Heading, format!("{} {}", hop.kind, hop.name))]);
        lines.extend(hop.facts.iter().map(|it| entry(it.topic, &it.text, it.cause.as_ref())));
    }
    lines
}

fn ending(path: &Path) -> Vec<Line> {
    let status = path.status.map(|status| format!(" ({status})")).unwrap_or_default();
    let reason = (Tone::Plain, format!("{status}: {}", path.reason));
    let mut lines = vec![vec![word(path.verdict), reason]];
    let nearest = path.nearest.as_ref().map(|miss| &miss.cause);
    // The rule that allows a request is among its facts.
    if path.verdict != Verdict::Allow && path.cause.as_ref() != nearest {
        lines.push(entry("see", "", path.cause.as_ref()));
    }
    if let Some(miss) = &path.nearest {
        lines.push(entry("nearest", "", nearest));
        lines.extend(miss.unmet.iter().map(|unmet| entry("but", unmet, None)));
    }
    lines.extend(path.caveats.iter().map(|caveat| entry("note", caveat, None)));
    lines
}

fn entry(label: &str, text: &str, cause: Option<&Cause>) -> Line {
    let mut line = vec![(Tone::Label, format!("  {label:<10}")), (Tone::Plain, text.into())];
    if let Some(cause) = cause {
        line.extend((!text.is_empty()).then(|| (Tone::Plain, ", by ".into())));
        line.push((Tone::Object, cause.to_string()));
    }
    line
}

fn word(verdict: Verdict) -> (Tone, String) {
    (Tone::Verdict(verdict), verdict.to_string().to_uppercase())
}

pub(crate) fn percent(share: f64) -> String {
    let scale = if (0.01..=0.99).contains(&share) { 1.0 } else { 10_000.0 };
    format!("{}%", (share * 100.0 * scale).round() / scale)
}

/// The first few, and how many more there are.
pub(crate) fn some_of(items: &[String], separator: &str) -> String {
    const SHOWN: usize = 3;
    match items.len() > SHOWN + 1 {
        true => format!("{} and {} more", items[..SHOWN].join(separator), items.len() - SHOWN),
        false => items.join(separator),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.lines() {
            line.iter().try_for_each(|(_, text)| formatter.write_str(text))?;
            formatter.write_str("\n")?;
        }
        Ok(())
    }
}
