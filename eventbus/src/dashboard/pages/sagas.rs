//! Every saga, with counts of its instances.

use maud::html;

use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{empty, state, table};
use crate::dashboard::visit::{Answer, Visit};
use crate::dashboard::words::{number, span};
use crate::dashboard::wrapping::wrapped;

/// The names of a saga's timers and kept events start with this, and then with its ID.
pub const INTERNAL: &str = "eventbus.saga.";

pub async fn page(visit: Visit) -> Answer {
    let status = visit.status().await?;
    let sagas =
        Vec::from_iter(status.consumers.iter().filter_map(|it| Some((it, it.saga.as_ref()?))));
    let rows = html! {
        @for (consumer, saga) in &sagas {
            @let id = ("id", &*consumer.id);
            @let count = |count, filter| html! { a href=(visit.link("saga", [id, filter])) { (number(count)) } };
            tr {
                th scope="row" { a href=(visit.link("saga", [id])) { (wrapped(&consumer.id)) } }
                td data-name="State" { (state(consumer)) }
                td.figure data-name="Open" { (count(saga.open, ("phase", "open"))) }
                td.figure data-name="Oldest open" { (saga.oldest_open.map_or("–".to_owned(), span)) }
                td.figure data-name="Waiting for a start" { (count(saga.waiting, ("phase", "waiting"))) }
                td.figure data-name="Ignored events" { (count(saga.ignored, ("ignored", "some"))) }
            }
        }
    };
    let body = if sagas.is_empty() {
        empty("No sagas yet", "Each one appears here when its application first starts.")
    } else {
        table(
            &["Saga", "State", "#Open", "#Oldest open", "#Waiting for a start", "#Ignored events"],
            rows,
        )
    };
    Ok(Page::new(Section::Sagas, "Sagas").live().render(&visit, body))
}
