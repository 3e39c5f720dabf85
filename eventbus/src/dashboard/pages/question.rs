//! The question before dead letters are resubmitted or deleted.

use maud::html;

use super::dead_letters::none;
use crate::dashboard::changes::Verb;
use crate::dashboard::choice::Choice;
use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::action;
use crate::dashboard::visit::{Answer, Visit};
use crate::dashboard::words::counted;
use eventbus::DeadLetterChange;

pub async fn resubmit(visit: Visit) -> Answer {
    page(&visit, DeadLetterChange::Resubmit).await
}

pub async fn discard(visit: Visit) -> Answer {
    page(&visit, DeadLetterChange::Discard).await
}

async fn page(visit: &Visit, change: DeadLetterChange) -> Answer {
    let (admin, choice, verb) = (&visit.site.admin, Choice::of(visit).await?, Verb::of(change));
    choice.fields.check()?;
    let selection = admin.select_dead_letters(&choice.filter).await?;
    let total = selection.count();
    if total == 0 {
        let title = format!("Nothing to {}", verb.path);
        return Ok(Page::new(Section::DeadLetters, &title).render(visit, none(visit, &choice)));
    }

    let (letters, digest) = (counted(total, "dead letter"), visit.site.changes.remember(selection));
    let (order, deletes) =
        (format!("{} {letters}", verb.order), change == DeadLetterChange::Discard);
    // One event's outcome can be followed on a page of its own.
    let only = if total == 1 && !deletes {
        admin.dead_letters(&choice.filter, 1).await?.pop()
    } else {
        None
    };
    let button = match &only {
        Some(it) => {
            let event = it.envelope.id().as_str();
            let answer =
                [("consumer", &*it.consumer), ("reference", &it.reference), ("event", event)];
            action(visit, ("resubmit-one", &order), answer)
        }
        None => {
            let answer = choice.parameters().into_iter().chain([("digest", &*digest)]);
            action(visit, (verb.path, &order), answer)
        }
    };
    let body = html! {
        (choice.described())
        p {
            @if deletes {
                "This deletes " (letters) " for good, unhandled. It cannot be undone."
            } @else {
                "This runs " (letters) " again, with fresh attempts."
            }
            " Any that are parked from now on stay."
        }
        .actions.confirm.danger[deletes] {
            (button)
            a.button href=(visit.link("dead-letter-list", choice.parameters())) { "Go back" }
        }
    };
    Ok(Page::new(Section::DeadLetters, &format!("{order}?")).render(visit, body))
}
