//! One consumer: how it is doing, and what it is failing at.

use maud::html;

use super::dead_letters::group_table;
use super::retries::retry_table;
use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{self, action, empty, no_rows, pager, tile};
use crate::dashboard::plot::plot;
use crate::dashboard::visit::{Answer, Visit};
use crate::dashboard::words::{self, number};
use crate::dashboard::wrapping::wrapped;
use eventbus::{DeadLetterFilter, Error, EventFilter, Retry};

const RETRIES: usize = 20;
const GROUPS: usize = 5;

pub async fn page(visit: Visit) -> Answer {
    let (admin, id, status) = (&visit.site.admin, visit.required("id")?, visit.status().await?);
    let consumer = status.consumers.iter().find(|it| it.id == id);
    let consumer = consumer.ok_or_else(|| Error::UnknownConsumer(id.to_owned()))?;
    let all = EventFilter::all();
    let retries = admin.retries(id, &all, visit.parsed("after")?, RETRIES).await?;
    let next = match retries.last().map(Retry::bookmark) {
        Some(last) if !admin.retries(id, &all, Some(last), 1).await?.is_empty() => Some(last),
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
                a.tag href=(visit.link("events", [("name", name.as_str())])) { (wrapped(name)) } " "
            }
        }
        @if let Some(saga) = &consumer.saga {
            p.quiet { "It has " a href=(visit.link("saga", [("id", id)])) { (words::instances(saga)) } "." }
        }
        @for phrase in words::flow(&consumer.flow) { p.quiet { "It is " (phrase) "." } }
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
            (group_table(&visit, &groups, &[]))
        }
        .heading {
            h2 { "Retries" }
            @if !retries.is_empty() {
                a.aside href=(visit.link("retries", [("consumer", id)])) { "Filter by tenant or key" }
            }
        }
        @if retries.is_empty() {
            (no_rows(&visit, "after", empty("Nothing is being retried", "A failed event waits here for its next attempt.")))
        } @else {
            (retry_table(&visit, retries.iter().map(|it| (id, it)), status.at))
        }
        (pager(&visit, "after", next))
        @if !consumer.skipped.is_empty() {
            h2 { "Skipped records" }
            dl.card.facts {
                @for it in &consumer.skipped {
                    dt { (it.reason) } dd { (number(it.records)) " in " (it.topic) }
                }
            }
        }
    };
    Ok(Page::new(Section::None, id).live().beside_title(beside_title).render(&visit, body))
}
