//! What surrounds every page.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::visit::Visit;
use crate::wiring::admin::words::counted;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Overview,
    DeadLetters,
    Events,
    None,
}

const SECTIONS: [(Section, &str, &str); 3] = [
    (Section::Overview, "overview", "Overview"),
    (Section::DeadLetters, "dead-letters", "Dead letters"),
    (Section::Events, "events", "Events"),
];

pub(super) struct Page<'a> {
    section: Section,
    title: &'a str,
    live: bool,
    beside_title: Markup,
}

impl<'a> Page<'a> {
    pub fn new(section: Section, title: &'a str) -> Self {
        Self { section, title, live: false, beside_title: Markup::default() }
    }

    /// The page refreshes itself.
    pub fn live(self) -> Self {
        Self { live: true, ..self }
    }

    pub fn beside_title(self, beside_title: Markup) -> Self {
        Self { beside_title, ..self }
    }

    pub fn render(self, visit: &Visit, body: Markup) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · eventbus" }
                    link rel="stylesheet" href=(visit.link("style.css", []));
                    link rel="icon" href=(visit.link("icon.svg", []));
                    @if self.live { script type="module" src=(visit.link("refresh.js", [])) {} }
                }
                body {
                    a.skip href="#content" { "Skip to the content" }
                    (self.header(visit))
                    main {
                        p #stale.notice.failing role="alert" hidden {
                            "The dashboard cannot reach its store. These figures are out of date."
                        }
                        @if let Some(text) = outcome(visit) { p.notice role="status" { (text) } }
                        #content tabindex="-1" {
                            .heading { h1 { (self.title) } (self.beside_title) }
                            (body)
                        }
                    }
                }
            }
        };
        Html(page.into_string()).into_response()
    }

    fn header(&self, visit: &Visit) -> Markup {
        html! {
            header {
                a.brand href=(visit.link("overview", [])) {
                    img src=(visit.link("icon.svg", [])) alt="" width="22" height="22";
                    "eventbus"
                }
                nav aria-label="Sections" {
                    @for (section, page, name) in SECTIONS {
                        @let current = (section == self.section).then_some("page");
                        a href=(visit.link(page, [])) aria-current=[current] { (name) }
                    }
                }
                .modes {
                    @if visit.site.read_only { span.tag { "Read-only" } }
                    @if self.live { label { input #live type="checkbox" checked; "Live" } }
                }
            }
        }
    }
}

/// What the change that led here did. The address only picks among our own sentences.
fn outcome(visit: &Visit) -> Option<String> {
    let letters = || Some(counted(visit.parsed("count").ok()??, "dead letter"));
    Some(match visit.text("done")? {
        "resubmitted" => format!("Resubmitted {}.", letters()?),
        "discarded" => format!("Discarded {}.", letters()?),
        _ => return None,
    })
}
