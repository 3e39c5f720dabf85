//! Searching the log.

use maud::{Markup, html};

use crate::dashboard::filters::Filters;
use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{empty, event_link, excerpt, pager, table, tenant_and_key, time};
use crate::dashboard::visit::{Answer, PAGE, Visit};
use crate::dashboard::words::number;
use eventbus::{EventFilter, StoredEvent};

pub async fn page(visit: Visit) -> Answer {
    let (page, mut fields) = (Page::new(Section::Events, "Events"), Filters::new(&visit));
    let filter = fields.events();
    let filter =
        fields.text("correlation", "Correlation ID", "").fold(filter, EventFilter::correlation_id);
    let filter = fields.since("since", "Since").into_iter().fold(filter, EventFilter::since);
    let filter = fields.until("until", "Until").into_iter().fold(filter, EventFilter::until);
    if let Some(refusal) = fields.refusal(&page, &[]) {
        return Ok(refusal);
    }
    let found = visit.site.admin.search(&filter, visit.parsed("before")?, PAGE).await?;
    let none = if fields.is_blank() {
        empty("The log is empty", "Published events appear here, newest first.")
    } else {
        let advice =
            "Names include their version, so try one that ends in *. Retention deletes old events.";
        empty("No events match", advice)
    };
    let body = html! {
        (fields.form(&[]))
        @match (&found.events[..], found.next) {
            ([], Some(next)) => (empty(
                "No match so far",
                format!("The search got back to position {}. The next page goes on.", number(next)),
            )),
            ([], None) if visit.text("before").is_some() => {
                (empty("This page is past the end", "No older event matches."))
            }
            ([], None) => (none),
            (events, _) => (event_table(&visit, events)),
        }
        (pager(&visit, "before", found.next))
    };
    Ok(page.render(&visit, body))
}

fn event_table(visit: &Visit, events: &[StoredEvent]) -> Markup {
    let rows = html! {
        @for event in events {
            tr {
                th scope="row" { (event_link(visit, event.position, event.envelope.name())) }
                td.figure data-name="Position" { (event.position) }
                td data-name="Published" { (time(event.published_at)) }
                (tenant_and_key(&event.envelope))
                td.text data-name="Payload" { (excerpt(&event.payload().unwrap_or_default())) }
            }
        }
    };
    table(&["Event", "#Position", "Published", "Tenant", "Key", "Payload"], rows)
}
