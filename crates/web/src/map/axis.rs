//! The rows and columns of the map. Too many to show one by one are gathered by namespace.

use std::fmt;
use std::ops::Range;

use maud::Markup;
use mizzen_explain::{ServiceReach, Source};

use crate::listing::Window;
use crate::query::Query;

/// The most rows, and the most columns, on one page.
const MOST_BANDS: usize = 25;
/// And the most callers or services that they stand for, since each may need the whole config of
/// some proxies built.
const MOST_MEMBERS: usize = 250;

pub(super) trait Member: Clone {
    fn namespace(&self) -> &str;
    fn label(&self) -> String;
}

impl Member for Source {
    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn label(&self) -> String {
        self.name.clone()
    }
}

impl Member for ServiceReach {
    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn label(&self) -> String {
        let Self { namespace, name, host, port, .. } = self;
        let is_of_kubernetes = host.starts_with(&format!("{name}.{namespace}.svc."));
        format!("{}:{port}", if is_of_kubernetes { name } else { host })
    }
}

/// One row or column.
#[derive(Clone)]
pub(super) struct Band {
    pub(super) namespace: String,
    pub(super) content: Content,
    /// Positions among the members of its axis.
    pub(super) members: Range<usize>,
}

#[derive(Clone)]
pub(super) enum Content {
    One(String),
    /// With how many of the namespace's members, in words.
    Many(String),
}

impl fmt::Display for Band {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.content {
            Content::One(name) => write!(formatter, "{}/{name}", self.namespace),
            Content::Many(count) => write!(formatter, "{} ({count})", self.namespace),
        }
    }
}

/// The rows or the columns of one page.
pub(super) struct Axis<T> {
    pub(super) members: Vec<T>,
    pub(super) bands: Vec<Band>,
    pub(super) pager: Markup,
}

impl<T: Member> Axis<T> {
    /// `all` are in order of namespace, and `parameter` holds the number of the page.
    pub(super) fn of(all: &[T], query: &Query, parameter: &str) -> Self {
        let bands = bands(all);
        let Window { shown, pager } = Window::of(&pages(&bands), query, parameter);
        let start = shown.first().map_or(0, |band| band.members.start);
        let members = shown.iter().flat_map(|band| &all[band.members.clone()]).cloned().collect();
        let bands = shown.iter().cloned().map(|band| Band {
            members: band.members.start - start..band.members.end - start,
            ..band
        });
        Self { members, bands: bands.collect(), pager }
    }
}

fn bands<T: Member>(all: &[T]) -> Vec<Band> {
    let namespaces = || all.chunk_by(|left, right| left.namespace() == right.namespace());
    let is_gathered = all.len() > MOST_BANDS && namespaces().count() > 1;
    let size = if is_gathered { MOST_MEMBERS } else { 1 };
    let mut bands = Vec::<Band>::new();
    for namespace in namespaces() {
        for (before, part) in (0..).step_by(size).zip(namespace.chunks(size)) {
            let content = match namespace.len() {
                _ if !is_gathered => Content::One(part[0].label()),
                whole if whole == part.len() => Content::Many(whole.to_string()),
                whole => {
                    Content::Many(format!("{}–{} of {whole}", before + 1, before + part.len()))
                }
            };
            let start = bands.last().map_or(0, |band| band.members.end);
            let namespace = part[0].namespace().to_owned();
            bands.push(Band { namespace, content, members: start..start + part.len() });
        }
    }
    bands
}

fn pages(mut bands: &[Band]) -> Vec<&[Band]> {
    let mut pages = Vec::new();
    while let Some(first) = bands.first() {
        let fitting =
            bands.partition_point(|it| it.members.end - first.members.start <= MOST_MEMBERS);
        pages.extend(bands.split_off(..fitting.min(MOST_BANDS)));
    }
    pages
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Page;

    impl Member for (String, usize) {
        fn namespace(&self) -> &str {
            &self.0
        }

        fn label(&self) -> String {
            self.1.to_string()
        }
    }

    #[test]
    fn the_pages_hold_every_member_once_and_none_holds_too_many() {
        for sizes in [&[1][..], &[12, 13], &[60], &[1; 60], &[200, 50, 1, 600, 3]] {
            let namespace =
                |(name, &size): (usize, _)| (0..size).map(move |it| (name.to_string(), it));
            let all = Vec::from_iter(sizes.iter().enumerate().flat_map(namespace));
            let mut seen = Vec::new();
            for page in 1..=pages(&bands(&all)).len() {
                let query = Query::of(Page::Map).with("rows", &page.to_string());
                let Axis { members, bands, .. } = Axis::of(&all, &query, "rows");
                assert!(members.len() <= 250 && bands.len() <= 25, "{sizes:?}");
                for band in bands {
                    assert!(members[band.members.clone()].iter().all(|it| it.0 == band.namespace));
                    seen.extend_from_slice(&members[band.members]);
                }
            }
            assert_eq!(seen, all, "{sizes:?}");
        }
    }
}
