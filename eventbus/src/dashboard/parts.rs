//! Pieces that several pages show.

use std::time::SystemTime;

use maud::{Markup, Render, html};

use super::visit::Visit;
use super::wrapping::wrapped;
use crate::dashboard::times;
use crate::dashboard::words::{self, number, span};
use eventbus::{ConsumerStatus, Envelope, FailedAttempt, Problem, ProblemKind};

/// A browser labours over more, and the command line prints any size.
const LONGEST_PAYLOAD: usize = 64 * 1024;

pub(super) fn time(at: SystemTime) -> Markup {
    let shown = times::brief(at).replace('T', " ").replace('Z', " UTC");
    html! { time datetime=(times::brief(at)) title=(times::exact(at)) { (shown) } }
}

/// `in 3m 20s`, or `due`.
pub(super) fn wait(until: SystemTime, now: SystemTime) -> String {
    until.duration_since(now).map_or_else(|_| "due".to_owned(), |it| format!("in {}", span(it)))
}

/// The start of the first line.
pub(super) fn excerpt(text: &str) -> Markup {
    let line = text.lines().next().unwrap_or_default();
    let start = &line[..line.floor_char_boundary(200)];
    html! { (wrapped(start)) @if start.len() < text.len() { "…" } }
}

pub(super) fn tile(name: &str, value: impl Render) -> Markup {
    html! { .card { dt { (name) } dd { (value) } } }
}

pub(super) fn empty(heading: &str, advice: impl Render) -> Markup {
    html! { .card.empty { h3 { (heading) } p { (advice) } } }
}

/// A change, as a button. There is none in read-only mode.
pub(super) fn action<'a>(
    visit: &Visit,
    (path, label): (&str, &str),
    parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! {
        @if !visit.site.read_only {
            form method="post" action=(visit.link(path, parameters)) { button { (label) } }
        }
    }
}

/// A link to the question before a change. There is none in read-only mode.
pub(super) fn ask<'a>(
    visit: &Visit,
    (path, label): (&str, &str),
    parameters: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! {
        @if !visit.site.read_only {
            a.button.danger[path != "resubmit"] href=(visit.link(path, parameters)) { (label) "…" }
        }
    }
}

/// Resubmit and Discard, for the dead letters that `choice` names.
pub(super) fn verdicts(visit: &Visit, choice: &[(&str, &str)], how_many: &str) -> Markup {
    html! {
        .actions {
            (ask(visit, ("resubmit", &format!("Resubmit{how_many}")), choice.to_vec()))
            (ask(visit, ("discard", &format!("Discard{how_many}")), choice.to_vec()))
        }
    }
}

/// A heading that starts with `#` is over figures, and an empty one over buttons.
pub(super) fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        .card.rows { table {
            thead { tr {
                @for heading in headings {
                    @match heading.strip_prefix('#') {
                        Some(heading) => th.figure { (heading) },
                        None if heading.is_empty() => td {},
                        None => th { (heading) },
                    }
                }
            } }
            tbody { (rows) }
        } }
    }
}

pub(super) fn tenant_and_key(envelope: &Envelope) -> Markup {
    html! {
        td data-name="Tenant" { (wrapped(envelope.tenant().unwrap_or("–"))) }
        td data-name="Key" { (wrapped(envelope.key().unwrap_or("–"))) }
    }
}

/// What stands in for a list without rows, whose pages go by the parameter `name`.
pub(super) fn no_rows(visit: &Visit, name: &str, if_first_page: Markup) -> Markup {
    match visit.text(name) {
        None | Some("0") => if_first_page,
        Some(_) => empty("This page is past the end", "The list is shorter than that."),
    }
}

/// Links to the first page and to the `next`, which go by the parameter `name`.
pub(super) fn pager(visit: &Visit, name: &str, next: Option<impl ToString>) -> Markup {
    html! {
        nav.pager aria-label="Pages" {
            @if visit.text(name).is_some() {
                a.button href=(visit.turned(name, None)) { "First page" }
            }
            @if let Some(next) = next {
                a.button rel="next" href=(visit.turned(name, Some(&next.to_string()))) {
                    "Next page"
                }
            }
        }
    }
}

pub(super) fn consumer_link(visit: &Visit, id: &str) -> Markup {
    html! { a href=(visit.link("consumer", [("id", id)])) { (wrapped(id)) } }
}

pub(super) fn event_link(visit: &Visit, position: u64, name: &str) -> Markup {
    html! { a href=(visit.link("event", [("position", &*position.to_string())])) { (wrapped(name)) } }
}

pub(super) fn state(consumer: &ConsumerStatus) -> Markup {
    html! { span class=(format!("state {}", consumer.health)) { (words::state(consumer)) } }
}

pub(super) fn oldest(consumer: &ConsumerStatus) -> String {
    consumer.oldest_waiting.map_or_else(|| "–".to_owned(), span)
}

pub(super) fn problems<'a>(visit: &Visit, problems: impl Iterator<Item = &'a Problem>) -> Markup {
    html! {
        ul.problems {
            @for Problem { kind, health, consumer, summary, advice, .. } in problems {
                li class=(format!("card {health}")) {
                    div {
                        span class=(format!("state {health}")) { (health.to_string()) }
                        @if let Some(id) = consumer { " " (consumer_link(visit, id)) }
                        " " (wrapped(summary))
                        p.quiet { (advice) }
                    }
                    @if let (ProblemKind::DeadLetters | ProblemKind::Held, Some(id)) = (kind, consumer) {
                        a.button href=(visit.link("dead-letters", [("consumer", id.as_str())])) {
                            "See why"
                        }
                    }
                }
            }
        }
    }
}

/// The rows of a `dl` that every event has.
pub(super) fn facts(
    visit: &Visit,
    envelope: &Envelope,
    published_at: Option<SystemTime>,
) -> Markup {
    let search =
        |name, text| html! { a href=(visit.link("events", [(name, text)])) { (wrapped(text)) } };
    let correlation = envelope.correlation_id();
    html! {
        dt { "Event" } dd { (search("name", envelope.name())) }
        dt { "ID" } dd { code { (envelope.id().as_str()) } }
        @if let Some(at) = published_at { dt { "Published" } dd { (time(at)) } }
        dt { "Occurred" } dd { (time(envelope.occurred_at())) }
        @if let Some(key) = envelope.key() { dt { "Key" } dd { (search("key", key)) } }
        @if let Some(tenant) = envelope.tenant() {
            dt { "Tenant" } dd { (search("tenant", tenant)) }
        }
        dt { "Correlation ID" }
        dd { a href=(visit.link("trace", [("id", correlation)])) { code { (correlation) } } }
        @if let Some(cause) = envelope.causation_id() {
            dt { "Causation ID" } dd { code { (cause) } }
        }
        @for (name, value) in envelope.headers() {
            dt { "Header " code { (name) } } dd { (value) }
        }
    }
}

/// The failed attempts, and the last resubmission in its place among them.
pub(super) fn history(errors: &[FailedAttempt], resubmitted_at: Option<SystemTime>) -> Markup {
    let earlier = resubmitted_at.map_or(0, |at| errors.partition_point(|it| it.at <= at));
    let attempts = |errors: &[FailedAttempt]| {
        html! {
            @for failed in errors.iter().rev() {
                li.card {
                    p.quiet { "Attempt " (failed.attempt) " failed · " (time(failed.at)) }
                    pre { (failed.error) }
                }
            }
        }
    };
    html! {
        h2 { "History, latest first" }
        ol.attempts {
            (attempts(&errors[earlier..]))
            @if let Some(at) = resubmitted_at { li.card { "Resubmitted · " (time(at)) } }
            (attempts(&errors[..earlier]))
        }
    }
}

/// Indented as text, so that numbers and the order of fields stay as they were published.
pub(super) fn payload(payload: Option<String>) -> Markup {
    let Some(text) = payload else {
        return html! { p.quiet { "This value cannot be written as JSON." } };
    };
    let start = &text[..text.floor_char_boundary(LONGEST_PAYLOAD)];
    let shown = match serde_json::from_str::<serde_json::Value>(start) {
        Ok(_) => jsonformat::format(start, jsonformat::Indentation::TwoSpace),
        Err(_) => start.to_owned(),
    };
    html! {
        pre.card.payload tabindex="0" { (shown) }
        @if start.len() < text.len() {
            p.quiet {
                "These are the first " (number(start.len() as u64)) " of "
                (number(text.len() as u64)) " bytes. The command line prints them all."
            }
        }
    }
}
