//! What all pages have in common.

use maud::{DOCTYPE, Markup, html};
use mizzen_api::ObjectRef;

use crate::Page;

pub(crate) const STYLE: &str = "/ui/style.css";
pub(crate) const ICON: &str = "/ui/icon.svg";

pub(crate) fn frame(page: Page, replica: &str, content: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title()) " · Mizzen" }
                link rel="stylesheet" href=(STYLE);
                link rel="icon" href=(ICON);
            }
            body {
                header {
                    a.brand href=(Page::Overview.path()) { img src=(ICON) alt=""; "Mizzen" }
                    nav {
                        @for other in Page::ALL {
                            a href=(other.path()) aria-current=[(other == page).then_some("page")] {
                                (other.title())
                            }
                        }
                    }
                    span.replica { (replica) " · " (env!("CARGO_PKG_VERSION")) }
                }
                main { (content) }
            }
        }
    }
}

pub(crate) fn heading(title: &str, summary: &str) -> Markup {
    html! { h1 { (title) } p.summary { (summary) } }
}

/// A class of the style sheet.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Good,
    Warning,
    Bad,
    Doubt,
    Neutral,
}

impl Tone {
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Warning => "warning",
            Self::Bad => "bad",
            Self::Doubt => "doubt",
            Self::Neutral => "neutral",
        }
    }

    pub(crate) fn badge(self, words: &str) -> Markup {
        html! { span class={ "badge " (self.class()) } { (words) } }
    }
}

pub(crate) fn object(object: &ObjectRef) -> Markup {
    html! { span.faint { (object.kind.info().name) } " " b { (object.key) } }
}
