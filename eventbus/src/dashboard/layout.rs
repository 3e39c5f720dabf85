//! What surrounds every page.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::changes::Verb;
use super::visit::Visit;
use super::wrapping::wrapped;
use eventbus::DeadLetterChange;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Overview,
    Map,
    DeadLetters,
    Retries,
    Delayed,
    Sagas,
    Events,
    None,
}

const SECTIONS: [(Section, &str, &str); 7] = [
    (Section::Overview, "overview", "Overview"),
    (Section::Map, "map", "Map"),
    (Section::DeadLetters, "dead-letters", "Dead letters"),
    (Section::Retries, "retries", "Retries"),
    (Section::Delayed, "delayed", "Delayed"),
    (Section::Sagas, "sagas", "Sagas"),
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
        self.live_if(true)
    }

    pub fn live_if(self, live: bool) -> Self {
        Self { live, ..self }
    }

    pub fn beside_title(self, beside_title: Markup) -> Self {
        Self { beside_title, ..self }
    }

    pub fn render(&self, visit: &Visit, body: Markup) -> Response {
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
                        @if self.live { p #stale.notice.failing role="alert" hidden {} }
                        (outcome(visit).unwrap_or_default())
                        #content tabindex="-1" {
                            .heading { h1 { (wrapped(self.title)) } (self.beside_title) }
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
                    @if self.live {
                        label { input #live type="checkbox" checked; span #mode { "Live" } }
                    }
                }
            }
        }
    }
}

/// What the change that led here did. The address only picks among our own sentences.
fn outcome(visit: &Visit) -> Option<Markup> {
    let figure = |name| visit.parsed(name).ok().flatten();
    let report = |change| Some(Verb::of(change).report(figure("count")?, figure("of")?));
    let (as_asked, text) = match visit.text("done")? {
        "resubmit" => (true, report(DeadLetterChange::Resubmit)?),
        "discard" => (true, report(DeadLetterChange::Discard)?),
        "cancel" => (true, "Cancelled the event.".to_owned()),
        "nothing" => (
            false,
            "The dead letters are no longer those that were counted, so nothing was changed."
                .to_owned(),
        ),
        "not-delayed" => (
            false,
            "That event is no longer delayed: it has come due, or was already cancelled."
                .to_owned(),
        ),
        _ => return None,
    };
    Some(html! { p.notice.warning[!as_asked] role="status" { (text) } })
}
