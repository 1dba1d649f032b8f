//! A page's address. All that a reader has chosen is in it, so any view can be linked to.

use std::collections::BTreeMap;

use maud::{Markup, Render, html};

use crate::Page;

#[derive(Clone)]
pub(crate) struct Query {
    page: Page,
    values: BTreeMap<String, String>,
}

impl Query {
    pub(crate) fn of(page: Page) -> Self {
        Self { page, values: BTreeMap::new() }
    }

    pub(crate) fn parse(page: Page, query: &str) -> Self {
        let pairs = form_urlencoded::parse(query.as_bytes());
        pairs.fold(Self::of(page), |query, (name, value)| query.with(&name, value.trim()))
    }

    /// Empty if it is not set.
    pub(crate) fn get(&self, name: &str) -> &str {
        self.values.get(name).map_or("", String::as_str)
    }

    pub(crate) fn given(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// An empty value takes it out.
    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        match value {
            "" => self.values.remove(name),
            _ => self.values.insert(name.to_owned(), value.to_owned()),
        };
        self
    }

    /// Whether `name` is not set, or is set to `value`.
    pub(crate) fn admits(&self, name: &str, value: &str) -> bool {
        self.given(name).is_none_or(|wanted| wanted == value)
    }

    /// Whether each word of `name` is part of one of `texts`, in any case.
    pub(crate) fn finds(&self, name: &str, texts: &[&str]) -> bool {
        self.get(name)
            .split_whitespace()
            .map(str::to_lowercase)
            .all(|word| texts.iter().any(|text| text.to_lowercase().contains(&word)))
    }

    pub(crate) fn search_field(&self, name: &str, label: &str) -> Markup {
        html! {
            input type="search" name=(name) value=(self.get(name)) placeholder=(label) aria-label=(label);
        }
    }

    pub(crate) fn choice_field<'a>(
        &self,
        name: &str,
        any: &str,
        choices: impl IntoIterator<Item = &'a str>,
    ) -> Markup {
        html! {
            select name=(name) aria-label=(name) {
                option value="" { (any) }
                @for choice in choices {
                    option value=(choice) selected[choice == self.get(name)] { (choice) }
                }
            }
        }
    }

    pub(crate) fn filter_form(&self, fields: &[Markup]) -> Markup {
        html! {
            form.filters action=(self.page.path()) {
                @for field in fields { (field) }
                button { "Filter" }
                @if !self.values.is_empty() { a href=(self.page.path()) { "Clear" } }
            }
        }
    }
}

/// As the value of an `href`.
impl Render for Query {
    fn render_to(&self, buffer: &mut String) {
        self.page.path().render_to(buffer);
        if !self.values.is_empty() {
            let mut query = form_urlencoded::Serializer::new(String::new());
            format!("?{}", query.extend_pairs(&self.values).finish()).render_to(buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_one_value_in_a_link() {
        let link = Query::parse(Page::Map, "to=+a+&page=").with("from", "\"><b>&to=#");
        assert_eq!(link.render().0, "/ui/map?from=%22%3E%3Cb%3E%26to%3D%23&amp;to=a");
    }

    #[test]
    fn every_word_of_a_search_must_be_found() {
        let query = Query::parse(Page::Services, "q=SHOP+ord");
        assert!(query.finds("q", &["Orders", "shop"]) && query.finds("other", &[]));
        assert!(!query.finds("q", &["catalog", "shop"]));
    }
}
