//! One delayed event, and the question before it is cancelled.

use maud::{Markup, html};

use super::sagas::INTERNAL;
use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{action, ask, facts, payload, time};
use crate::dashboard::visit::{Answer, PageError, Visit};
use eventbus::{DelayedEvent, EventFilter};

pub async fn find(visit: &Visit) -> Answer<Option<DelayedEvent>> {
    let filter = EventFilter::all().id(visit.required("id")?);
    Ok(visit.site.admin.delayed(&filter, None, 1).await?.pop())
}

async fn require(visit: &Visit) -> Answer<DelayedEvent> {
    let why = "There is no such delayed event. It may have come due or been cancelled.";
    find(visit).await?.ok_or_else(|| PageError::not_found(why))
}

pub async fn page(visit: Visit) -> Answer {
    let event = require(&visit).await?;
    let page = Page::new(Section::Delayed, "Delayed event");
    let page = page.beside_title(html! { .aside { (cancel_button(&visit, &event)) } });
    Ok(page.render(&visit, described(&visit, &event)))
}

pub async fn question(visit: Visit) -> Answer {
    let event = require(&visit).await?;
    let body = html! {
        p { "This deletes the event for good, and no consumer gets it. It cannot be undone." }
        .actions.confirm.danger {
            (action(&visit, ("cancel", "Cancel the event"), [("id", event.envelope.id().as_str())]))
            a.button href=(visit.link("delayed", [])) { "Go back" }
        }
        (described(&visit, &event))
    };
    Ok(Page::new(Section::Delayed, "Cancel this event?").render(&visit, body))
}

/// A saga's own events go only when their instance ends.
pub(super) fn cancel_button(visit: &Visit, event: &DelayedEvent) -> Markup {
    if event.envelope.name().starts_with(INTERNAL) {
        return html! { a.tag href=(visit.link("sagas", [])) { "saga" } };
    }
    ask(visit, ("cancel", "Cancel"), [("id", event.envelope.id().as_str())])
}

fn described(visit: &Visit, event: &DelayedEvent) -> Markup {
    html! {
        dl.card.facts {
            dt { "Due" } dd { (time(event.due_at)) }
            (facts(visit, &event.envelope, None))
        }
        h2 { "Payload" }
        (payload(event.payload()))
    }
}
