//! The events that wait for their time, soonest first.

use maud::{Markup, html};

use super::delayed_event::cancel_button;
use crate::dashboard::filters::Filters;
use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{empty, excerpt, no_rows, pager, table, tenant_and_key, time};
use crate::dashboard::visit::{Answer, PAGE, Visit};
use crate::dashboard::wrapping::wrapped;
use eventbus::DelayedEvent;

pub async fn page(visit: Visit) -> Answer {
    let (admin, mut fields) = (&visit.site.admin, Filters::new(&visit));
    let filter = fields.events();
    let events = admin.delayed(&filter, visit.parsed("after")?, PAGE).await?;
    let mut next = events.last().map(DelayedEvent::bookmark);
    if next.is_some() && admin.delayed(&filter, next, 1).await?.is_empty() {
        next = None;
    }
    let none = if fields.is_blank() { "No delayed events" } else { "No delayed events match" };
    let body = html! {
        (fields.form(&[]))
        @if events.is_empty() {
            (no_rows(&visit, "after", empty(none, "An event that is published with a delay waits here.")))
        } @else {
            (event_table(&visit, &events))
        }
        (pager(&visit, "after", next))
    };
    Ok(Page::new(Section::Delayed, "Delayed events").render(&visit, body))
}

fn event_table(visit: &Visit, events: &[DelayedEvent]) -> Markup {
    let rows = html! {
        @for event in events {
            tr {
                th scope="row" {
                    a href=(visit.link("delayed-event", [("id", event.envelope.id().as_str())])) {
                        (wrapped(event.envelope.name()))
                    }
                }
                td data-name="Due" { (time(event.due_at)) }
                (tenant_and_key(&event.envelope))
                td.text data-name="Payload" { (excerpt(&event.payload().unwrap_or_default())) }
                td { .actions { (cancel_button(visit, event)) } }
            }
        }
    };
    table(&["Event", "Due", "Tenant", "Key", "Payload", ""], rows)
}
