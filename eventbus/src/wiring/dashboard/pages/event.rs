//! One event of the log, and the tree around it.

use maud::html;

use super::trace::tree;
use crate::vocabulary::inspection::EventFilter;
use crate::wiring::admin::Reach;
use crate::wiring::dashboard::layout::{Page, Section};
use crate::wiring::dashboard::parts::{facts, payload};
use crate::wiring::dashboard::visit::{Answer, Trouble, Visit};

pub async fn page(visit: Visit) -> Answer {
    let (admin, position) = (&visit.site.admin, visit.parsed::<u64>("position")?.unwrap_or(0));
    let mut found = admin.search(&EventFilter::all(), Some(position.saturating_add(1)), 1).await?;
    let event = found.events.pop().filter(|event| event.position == position).ok_or_else(|| {
        Trouble::not_found("The log has no such event. Retention deletes those that are handled.")
    })?;
    let trace =
        admin.tree(event.envelope.correlation_id(), Some(position), Reach::OneSearch).await?;
    let body = html! {
        dl.card.facts {
            (facts(&visit, &event.envelope, event.published_at))
            dt { "Position" } dd { (position) }
        }
        h2 { "Payload" }
        (payload(event.payload()))
        h2 { "Causes and effects" }
        (tree(&visit, &trace, Some(position))?)
    };
    Ok(Page::new(Section::Events, event.envelope.name()).render(&visit, body))
}
