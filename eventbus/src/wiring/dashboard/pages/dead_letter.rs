//! One dead letter, with its payload and each attempt's error.

use maud::html;

use crate::wiring::dashboard::layout::{Page, Section};
use crate::wiring::dashboard::parts::{consumer_link, facts, payload, time, verdicts};
use crate::wiring::dashboard::visit::{Answer, Trouble, Visit};

pub async fn page(visit: Visit) -> Answer {
    let reference = visit.required("reference")?;
    let letter = visit.site.admin.dead_letter(reference).await?.ok_or_else(|| {
        Trouble::not_found(
            "There is no such dead letter. It may have been resubmitted or discarded.",
        )
    })?;
    let choice = [("consumer", &*letter.consumer), ("reference", reference)];
    let beside_title = html! { .aside { (verdicts(&visit, &choice, "")) } };
    let body = html! {
        dl.card.facts {
            dt { "Consumer" } dd { (consumer_link(&visit, &letter.consumer)) }
            dt { "Reference" } dd { code { (reference) } }
            (facts(&visit, &letter.envelope, letter.published_at))
        }
        h2 { "Payload" }
        (payload(letter.payload()))
        h2 { "Failed attempts, latest first" }
        ol.attempts {
            @for failed in letter.errors.iter().rev() {
                li.card {
                    p.quiet { "Attempt " (failed.attempt) " · " (time(failed.at)) }
                    pre { (failed.error) }
                }
            }
        }
    };
    Ok(Page::new(Section::DeadLetters, "Dead letter")
        .beside_title(beside_title)
        .render(&visit, body))
}
