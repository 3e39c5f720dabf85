//! The whole system as a graph.

use std::time::Duration;

use maud::html;

use crate::dashboard::filters::Filters;
use crate::dashboard::layout::{Page, Section};
use crate::dashboard::map::{Graph, draw};
use crate::dashboard::parts::empty;
use crate::dashboard::visit::{Answer, Visit};
use eventbus::Health;

const WINDOW: Duration = Duration::from_secs(60);

pub async fn page(visit: Visit) -> Answer {
    let (page, mut fields) = (Page::new(Section::Map, "Map"), Filters::new(&visit));
    let name = fields.text("name", "Name contains", "").next().unwrap_or_default().to_lowercase();
    let only_trouble =
        fields.one_of("show", "Show", &[("", "Everything"), ("trouble", "Only trouble")]).is_some();
    if let Some(refusal) = fields.refusal(&page, &[]) {
        return Ok(refusal);
    }
    let (status, traffic) = (visit.status().await?, visit.site.admin.traffic(WINDOW).await?);
    let graph = Graph::new(&status, &traffic).around(|node| {
        node.name.to_lowercase().contains(&name)
            && !(only_trouble && node.health == Health::Healthy)
    });
    let body = html! {
        (fields.form(&[]))
        @if !graph.nodes.is_empty() {
            p.quiet {
                "A solid line leads from a schedule to its event, or from an event to what takes it. "
                "A dashed line leads to an event from its cause. Rates cover the last minute."
            }
            .card.map { (draw(&visit, &graph)) }
        } @else if fields.is_blank() {
            (empty("Nothing to draw yet", "Consumers, sagas and schedules appear when their application first starts."))
        } @else {
            (empty("Nothing matches", "The map shows what matches, and its direct neighbours."))
        }
    };
    Ok(page.live().render(&visit, body))
}
