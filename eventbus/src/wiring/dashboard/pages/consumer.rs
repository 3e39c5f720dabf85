//! One consumer: how it is doing, and what it is failing at.

use std::time::SystemTime;

use maud::{Markup, html};

use super::dead_letters::group_table;
use crate::vocabulary::dead_letter::DeadLetterFilter;
use crate::vocabulary::error::Error;
use crate::vocabulary::inspection::Retry;
use crate::wiring::admin::words::{self, number, span};
use crate::wiring::dashboard::layout::{Page, Section};
use crate::wiring::dashboard::parts::{self, action, empty, event_link, excerpt, pager, tile};
use crate::wiring::dashboard::plot::plot;
use crate::wiring::dashboard::visit::{Answer, Visit};

const RETRIES: usize = 20;
const GROUPS: usize = 5;

pub async fn page(visit: Visit) -> Answer {
    let (admin, id, status) = (&visit.site.admin, visit.required("id")?, visit.status().await?);
    let consumer = status.consumers.iter().find(|it| it.id == id);
    let consumer = consumer.ok_or_else(|| Error::UnknownConsumer(id.to_owned()))?;
    let after = visit.place("after")?.unwrap_or_default();
    let retries = admin.retries_beyond(id, after.into(), RETRIES).await?;
    let next = match retries.last().map(Retry::place) {
        Some(last) if !admin.retries_beyond(id, last, 1).await?.is_empty() => Some(last),
        _ => None,
    };
    let groups = admin.dead_letter_groups(&DeadLetterFilter::all().consumer(id), 0, GROUPS).await?;

    let switch = if consumer.paused { ("resume", "Resume") } else { ("pause", "Pause") };
    let beside_title = html! {
        (parts::state(consumer))
        .aside { (action(&visit, switch, [("id", id)])) }
    };
    let body = html! {
        p.quiet.takes {
            (words::ordering(consumer)) " · takes "
            @for name in &consumer.takes {
                a.tag href=(visit.link("events", [("name", name.as_str())])) { (name) } " "
            }
        }
        (parts::problems(&visit, status.problems.iter().filter(|it| it.consumer.as_deref() == Some(id))))
        dl.tiles {
            (tile("Backlog", words::backlog(consumer)))
            (tile("Oldest waiting", parts::oldest(consumer)))
            (tile("Retrying", number(consumer.retries)))
            (tile("Dead letters", number(consumer.dead_letters)))
            (tile("Live nodes", consumer.nodes))
        }
        (plot("Backlog", "waiting", &visit.site.history.backlog(Some(id), status.at)))
        .heading {
            h2 { "Dead letters" }
            @if !groups.is_empty() {
                a.aside href=(visit.link("dead-letters", [("consumer", id)])) { "See all" }
            }
        }
        @if groups.is_empty() {
            (empty("No dead letters", "An event that spends all its attempts is kept here."))
        } @else {
            (group_table(&visit, &groups))
        }
        h2 { "Retries" }
        @if retries.is_empty() {
            (empty("Nothing is being retried", "A failed event waits here for its next attempt."))
        } @else {
            (retry_table(&visit, &retries, status.at))
        }
        (pager(&visit, "after", next.map(|(position, lane)| format!("{position}_{lane}"))))
    };
    Ok(Page::new(Section::None, id).live().beside_title(beside_title).render(&visit, body))
}

fn retry_table(visit: &Visit, retries: &[Retry], now: SystemTime) -> Markup {
    html! {
        table.card {
            thead { tr {
                th { "Event" } th { "Key" } th.figure { "Attempts" } th { "Next attempt" }
                th { "Last error" }
            } }
            tbody {
                @for Retry { event, attempts, errors, running, due_at, .. } in retries {
                    tr {
                        th scope="row" { (event_link(visit, event.position, event.envelope.name())) }
                        td data-name="Key" { (event.envelope.key().unwrap_or("–")) }
                        td.figure data-name="Attempts" { (attempts) }
                        td data-name="Next attempt" {
                            @match (running, due_at.duration_since(now)) {
                                (true, _) => "running",
                                (false, Ok(wait)) => { "in " (span(wait)) }
                                (false, Err(_)) => "due",
                            }
                        }
                        td.text data-name="Last error" {
                            (errors.last().map(|last| excerpt(&last.error)).unwrap_or_default())
                        }
                    }
                }
            }
        }
    }
}
