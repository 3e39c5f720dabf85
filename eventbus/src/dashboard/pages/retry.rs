//! What becomes of one event that a consumer is retrying, or that was resubmitted to it.

use maud::{Markup, html};

use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{consumer_link, empty, facts, history, payload, time};
use crate::dashboard::visit::{Answer, Visit};
use eventbus::{DeadLetter, DeadLetterFilter, EventFilter, Retry};

pub async fn page(visit: Visit) -> Answer {
    let (admin, consumer, id) =
        (&visit.site.admin, visit.required("consumer")?, visit.required("id")?);
    // A retry becomes a dead letter by itself, so in this order the event cannot slip between.
    let retry = admin.retries(consumer, &EventFilter::all().id(id), None, 1).await?.pop();
    let parked = DeadLetterFilter::all().consumer(consumer).event_id(id);
    let (tone, state, body) = match (retry, admin.dead_letters(&parked, 1).await?.pop()) {
        (_, Some(letter)) => {
            let state = if letter.resubmitted_at.is_some() { "parked again" } else { "parked" };
            ("failing", state, dead(&visit, &letter))
        }
        (Some(retry), None) => {
            let state = match retry {
                Retry { running: true, .. } => "running",
                Retry { attempts: 0, .. } => "waiting to run",
                _ => "retrying",
            };
            ("warning", state, waiting(&visit, consumer, &retry))
        }
        (None, None) => ("healthy", "no longer waiting", gone(&visit, consumer, id)),
    };
    let beside_title = html! { span class={ "state " (tone) } { (state) } };
    Ok(Page::new(Section::Retries, "Retry").live().beside_title(beside_title).render(&visit, body))
}

fn waiting(visit: &Visit, consumer: &str, retry: &Retry) -> Markup {
    html! {
        dl.card.facts {
            dt { "Consumer" } dd { (consumer_link(visit, consumer)) }
            @if !retry.running { dt { "Next attempt" } dd { (time(retry.due_at)) } }
            (facts(visit, &retry.event.envelope, Some(retry.event.published_at)))
        }
        (history(&retry.errors, retry.resubmitted_at))
        h2 { "Payload" }
        (payload(retry.event.payload()))
    }
}

fn dead(visit: &Visit, letter: &DeadLetter) -> Markup {
    html! {
        p.notice.failing {
            "It has spent its attempts. "
            a href=(visit.link("dead-letter", [("reference", &*letter.reference)])) { "Open the dead letter" }
        }
        dl.card.facts {
            dt { "Consumer" } dd { (consumer_link(visit, &letter.consumer)) }
            (facts(visit, &letter.envelope, Some(letter.published_at)))
        }
        (history(&letter.errors, letter.resubmitted_at))
    }
}

fn gone(visit: &Visit, consumer: &str, id: &str) -> Markup {
    let advice = html! {
        "It is neither a retry nor a dead letter of " (consumer_link(visit, consumer)) ". "
        "It was handled, unless an operator removed it. "
        a href=(visit.link("events", [("id", id)])) { "Find it in the log" }
    };
    empty("The event is no longer waiting", advice)
}
