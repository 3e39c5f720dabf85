//! One dead letter, with its payload and each attempt's error.

use maud::html;

use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{action, ask, consumer_link, facts, history, payload};
use crate::dashboard::visit::{Answer, PageError, Visit};

pub async fn page(visit: Visit) -> Answer {
    let reference = visit.required("reference")?;
    let letter = visit.site.admin.dead_letter(reference).await?.ok_or_else(|| {
        PageError::not_found(
            "There is no such dead letter. It may have been resubmitted or discarded.",
        )
    })?;
    let choice = [("consumer", &*letter.consumer), ("reference", reference)];
    let event = [("event", letter.envelope.id().as_str())];
    let beside_title = html! {
        .aside.actions {
            (action(&visit, ("resubmit-one", "Resubmit"), choice.into_iter().chain(event)))
            (ask(&visit, ("discard", "Discard"), choice))
        }
    };
    let body = html! {
        dl.card.facts {
            dt { "Consumer" } dd { (consumer_link(&visit, &letter.consumer)) }
            dt { "Reference" } dd { code { (reference) } }
            (facts(&visit, &letter.envelope, Some(letter.published_at)))
        }
        h2 { "Payload" }
        (payload(letter.payload()))
        (history(&letter.errors, letter.resubmitted_at))
    };
    Ok(Page::new(Section::DeadLetters, "Dead letter")
        .beside_title(beside_title)
        .render(&visit, body))
}
