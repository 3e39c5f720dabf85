//! The question before dead letters are deleted.

use maud::html;

use super::dead_letters::{described, none};
use crate::wiring::admin::times;
use crate::wiring::admin::words::counted;
use crate::wiring::dashboard::layout::{Page, Section};
use crate::wiring::dashboard::parts::action;
use crate::wiring::dashboard::visit::{Answer, Visit};

pub async fn page(visit: Visit) -> Answer {
    // Events published after the question was asked are no part of the answer.
    let until = match visit.time("until")? {
        Some(until) => until,
        None => visit.status().await?.at,
    };
    let until = Some(until).filter(|_| visit.text("reference").is_none());
    let filter = crate::DeadLetterFilter { until, ..visit.dead_letters()? };
    let total = visit.site.admin.count_dead_letters(&filter).await?;

    let (letters, agreed, until) =
        (counted(total, "dead letter"), total.to_string(), until.map(times::exact));
    let answer = visit.choice().filter(|(name, _)| *name != "until");
    let answer =
        answer.chain(until.as_deref().map(|it| ("until", it))).chain([("agreed", &*agreed)]);
    let body = html! {
        @if total == 0 {
            (none(&visit))
        } @else {
            (described(&visit))
            p { "This deletes " (letters) " for good, unhandled. It cannot be undone." }
            .actions.confirm {
                (action(&visit, ("discard", &format!("Discard {letters}")), answer))
                a.button href=(visit.link("dead-letter-list", visit.choice())) { "Cancel" }
            }
        }
    };
    Ok(Page::new(Section::DeadLetters, &format!("Discard {letters}?")).render(&visit, body))
}
