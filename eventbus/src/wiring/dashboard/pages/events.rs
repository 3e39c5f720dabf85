//! Searching the log.

use maud::{Markup, html};
use wildmatch::WildMatch;

use crate::vocabulary::inspection::{EventFilter, StoredEvent};
use crate::wiring::admin::words::number;
use crate::wiring::dashboard::layout::{Page, Section};
use crate::wiring::dashboard::parts::{empty, event_link, excerpt, pager, time};
use crate::wiring::dashboard::visit::{Answer, PAGE, Visit};

/// Each field's parameter, label and example.
const FIELDS: [(&str, &str, &str); 8] = [
    ("name", "Name", "order.*"),
    ("text", "Payload contains", ""),
    ("key", "Key", ""),
    ("tenant", "Tenant", ""),
    ("id", "Event ID", ""),
    ("correlation", "Correlation ID", ""),
    ("since", "Since", "90m"),
    ("until", "Until", "2026-03-01T09:30Z"),
];

pub async fn page(visit: Visit) -> Answer {
    let text = |name| visit.text(name).map(str::to_owned);
    let pasted = |name| visit.text(name).map(|text| text.trim().to_owned());
    let filter = EventFilter {
        id: pasted("id"),
        name: pasted("name").as_deref().map(WildMatch::new),
        key: text("key"),
        tenant: text("tenant"),
        correlation_id: text("correlation"),
        text: text("text"),
        since: visit.time("since")?,
        until: visit.time("until")?,
    };
    let found = visit.site.admin.search(&filter, visit.parsed("before")?, PAGE).await?;
    let is_filtered = FIELDS.iter().any(|(name, ..)| visit.text(name).is_some());
    let body = html! {
        form.card.filters action=(visit.link("events", [])) role="search" {
            @for (name, label, example) in FIELDS {
                label { (label) input name=(name) value=[visit.text(name)] placeholder=(example); }
            }
            button { "Search" }
        }
        @match (&found.events[..], found.next) {
            ([], Some(next)) => (empty(
                "No match so far",
                format!("The search got back to position {}. The next page goes on.", number(next)),
            )),
            ([], None) if is_filtered => (empty(
                "No events match",
                "Names include their version, so try one that ends in *. Retention deletes old events.",
            )),
            ([], None) => (empty("The log is empty", "Published events appear here, newest first.")),
            (events, _) => (table(&visit, events)),
        }
        (pager(&visit, "before", found.next))
    };
    Ok(Page::new(Section::Events, "Events").render(&visit, body))
}

fn table(visit: &Visit, events: &[StoredEvent]) -> Markup {
    html! {
        table.card {
            thead { tr {
                th { "Event" } th.figure { "Position" } th { "Published" } th { "Key" }
                th { "Payload" }
            } }
            tbody {
                @for event in events {
                    tr {
                        th scope="row" { (event_link(visit, event.position, event.envelope.name())) }
                        td.figure data-name="Position" { (event.position) }
                        td data-name="Published" { (time(event.published_at)) }
                        td data-name="Key" { (event.envelope.key().unwrap_or("–")) }
                        td.text data-name="Payload" { (excerpt(&event.payload().unwrap_or_default())) }
                    }
                }
            }
        }
    }
}
