//! The events under one correlation ID, each below its cause.

use maud::{Markup, html};

use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{empty, event_link, no_rows, pager, time};
use crate::dashboard::visit::{Answer, PAGE, Visit};
use crate::dashboard::wrapping::wrapped;
use eventbus::Trace;

/// A longer chain would leave the screen, so its depth is written out.
const DEEPEST: usize = 8;

pub async fn page(visit: Visit) -> Answer {
    let id = visit.required("id")?;
    let trace = visit.site.admin.trace_near(id, None).await?;
    let body = html! {
        dl.card.facts { dt { "Correlation ID" } dd { code { (id) } } }
        (tree(&visit, &trace, None)?)
    };
    Ok(Page::new(Section::Events, "Causes and effects").render(&visit, body))
}

/// One page of the tree. By default, it is the one with the `current` event.
pub(super) fn tree(visit: &Visit, trace: &Trace, current: Option<u64>) -> Answer<Markup> {
    let own = trace.events.iter().position(|event| Some(event.position) == current).unwrap_or(0);
    let skip = visit.parsed("skip")?.unwrap_or(own - own % PAGE);
    let rest = trace.events.get(skip..).unwrap_or_default();
    Ok(html! {
        @if trace.events.is_empty() {
            @let search = visit.link("events", [("correlation", &*trace.correlation_id)]);
            (empty("No recent event has this ID", html! { a href=(search) { "Search the whole log" } }))
        } @else if rest.is_empty() {
            (no_rows(visit, "skip", Markup::default()))
            (pager(visit, "skip", None::<usize>))
        } @else {
            ol.card.tree {
                @for event in rest.iter().take(PAGE) {
                    li aria-level=(event.depth + 1)
                        aria-current=[(Some(event.position) == current).then_some("true")] {
                        @for _ in 0..event.depth.min(DEEPEST) { span.branch {} }
                        div {
                            @if event.depth > DEEPEST { span.tag { "depth " (event.depth) } }
                            (event_link(visit, event.position, event.envelope.name()))
                            span.quiet { (time(event.published_at)) }
                            @for at in &event.parked {
                                a.state.failing href=(visit.link("dead-letter", [("reference", &*at.reference)])) {
                                    "parked by " (wrapped(&at.consumer))
                                }
                            }
                        }
                    }
                }
            }
            @if skip > 0 && visit.text("skip").is_none() {
                p { a href=(visit.turned("skip", Some("0"))) { "Go to the root of the tree" } }
            }
            (pager(visit, "skip", (rest.len() > PAGE).then(|| skip + PAGE)))
        }
        @if trace.truncated { p.quiet { "The tree holds only its oldest events." } }
    })
}
