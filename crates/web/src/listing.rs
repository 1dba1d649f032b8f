//! Long lists, a part at a time.

use maud::{Markup, html};

use crate::query::Query;

const ROWS: usize = 50;

/// The part of a list that a query asks for.
pub(crate) struct Window<'a, T> {
    pub(crate) shown: &'a [T],
    /// Says which part it is, and links to the others.
    pub(crate) pager: Markup,
}

impl<'a, T> Window<'a, T> {
    /// `parameter` holds the number of the part, from one.
    pub(crate) fn of(parts: &[&'a [T]], query: &Query, parameter: &str) -> Self {
        let last = parts.len().max(1);
        let number = query.get(parameter).parse().unwrap_or(1).clamp(1, last);
        let shown = parts.get(number - 1).copied().unwrap_or_default();
        let count = |parts: &[&[T]]| parts.iter().map(|part| part.len()).sum::<usize>();
        let before = count(&parts[..number - 1]);
        let steps = [("First", 1), ("Previous", number - 1), ("Next", number + 1), ("Last", last)];
        let pager = html! {
            span.range { (before + 1) "–" (before + shown.len()) " of " (count(parts)) }
            @if last > 1 {
                @for (label, target) in steps {
                    @if target != number && (1..=last).contains(&target) {
                        a href=(query.clone().with(parameter, &target.to_string())) { (label) }
                    } @else {
                        span.idle { (label) }
                    }
                }
            }
        };
        Self { shown, pager }
    }
}

pub(crate) fn paged<T>(all: &[T], query: &Query, table: impl FnOnce(&[T]) -> Markup) -> Markup {
    let Window { shown, pager } = Window::of(&Vec::from_iter(all.chunks(ROWS)), query, "page");
    html! {
        (table(shown))
        @if !all.is_empty() { nav.pager aria-label="Pages" { (pager) } }
    }
}

/// `cells` gives the `td`s of a row.
pub(crate) fn table<T>(
    headings: &[&str],
    rows: &[T],
    if_empty: &str,
    cells: impl Fn(&T) -> Markup,
) -> Markup {
    html! {
        @if rows.is_empty() {
            p.card.empty { (if_empty) }
        } @else {
            div.card {
                table.list {
                    thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                    tbody { @for row in rows { tr { (cells(row)) } } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Page;

    #[test]
    fn any_number_gives_a_part_that_exists() {
        let shown = |all: &[u8], number: &str| {
            let query = Query::of(Page::Services).with("page", number);
            Window::of(&Vec::from_iter(all.chunks(2)), &query, "page").shown.to_vec()
        };
        for (number, expected) in
            [("", &[1, 2][..]), ("0", &[1, 2]), ("-1", &[1, 2]), ("2", &[3]), ("999999999", &[3])]
        {
            assert_eq!(shown(&[1, 2, 3], number), expected, "{number}");
            assert!(shown(&[], number).is_empty());
        }
    }
}
