//! One event of the log, and the tree around it.

use maud::html;

use super::trace::tree;
use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{facts, payload};
use crate::dashboard::visit::{Answer, PageError, Visit};
use eventbus::EventFilter;

pub async fn page(visit: Visit) -> Answer {
    let (admin, position) = (&visit.site.admin, visit.parsed::<u64>("position")?.unwrap_or(0));
    let mut found = admin.search(&EventFilter::all(), Some(position.saturating_add(1)), 1).await?;
    let event = found.events.pop().filter(|event| event.position == position).ok_or_else(|| {
        PageError::not_found("The log has no such event. Retention deletes those that are handled.")
    })?;
    let trace = admin.trace_near(event.envelope.correlation_id(), Some(position)).await?;
    let body = html! {
        dl.card.facts {
            (facts(&visit, &event.envelope, Some(event.published_at)))
            dt { "Position" } dd { (position) }
        }
        h2 { "Payload" }
        (payload(event.payload()))
        h2 { "Causes and effects" }
        (tree(&visit, &trace, Some(position))?)
    };
    Ok(Page::new(Section::Events, event.envelope.name()).render(&visit, body))
}
