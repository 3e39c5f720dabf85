//! The whole bus at a glance.

use std::cmp::Reverse;

use maud::{Markup, html};

use crate::wiring::admin::words::{self, counted, number};
use crate::wiring::admin::{ConsumerStatus, Health};
use crate::wiring::dashboard::layout::{Page, Section};
use crate::wiring::dashboard::parts::{self, consumer_link, empty, pager, tile};
use crate::wiring::dashboard::plot::{WINDOW, plot};
use crate::wiring::dashboard::visit::{Answer, PAGE, Visit};

const STEPS: u32 = 60;
/// The table marks every consumer that has a problem, and its own page names them all.
const MOST_PROBLEMS: usize = 5;

pub async fn page(visit: Visit) -> Answer {
    let mut status = visit.status().await?;
    let rates = visit.site.admin.throughput(status.at, WINDOW / STEPS, STEPS).await?;
    let ages = (0..STEPS).rev().map(|steps| WINDOW * steps / (STEPS - 1));
    let rates: Vec<_> = ages.zip(rates).collect();

    status.consumers.sort_by_key(|consumer| Reverse(consumer.health));
    let skip = visit.parsed("skip")?.unwrap_or(0);
    let rest = status.consumers.get(skip..).unwrap_or_default();
    let total = |of: fn(&ConsumerStatus) -> u64| number(status.consumers.iter().map(of).sum());
    let verdict = match status.health {
        Health::Healthy => "All is well".to_owned(),
        _ => counted(status.problems.len() as u64, "problem"),
    };
    let beside_title = html! {
        span class=(format!("state {}", status.health)) { (verdict) }
        span.quiet.aside { (status.engine) " · " (counted(status.nodes as u64, "live node")) }
    };
    let body = html! {
        (parts::problems(&visit, status.problems.iter().take(MOST_PROBLEMS)))
        dl.tiles {
            (tile("Backlog", total(|it| it.backlog)))
            (tile("Retrying", total(|it| it.retries)))
            (tile("Dead letters", total(|it| it.dead_letters)))
            (tile("Delayed", number(status.delayed)))
            (tile("Not yet relayed", number(status.unrelayed)))
            (tile("In the log", number(status.events)))
        }
        .plots {
            (plot("Throughput", "published a second", &rates))
            (plot("Backlog", "waiting", &visit.site.history.backlog(None, status.at)))
        }
        h2 { "Consumers" }
        @if status.consumers.is_empty() {
            (empty("No consumers yet", "Each one appears here when its application first starts."))
        } @else {
            (table(&visit, rest.iter().take(PAGE)))
            (pager(&visit, "skip", (rest.len() > PAGE).then(|| skip + PAGE)))
        }
    };
    Ok(Page::new(Section::Overview, "Overview")
        .live()
        .beside_title(beside_title)
        .render(&visit, body))
}

fn table<'a>(visit: &Visit, consumers: impl Iterator<Item = &'a ConsumerStatus>) -> Markup {
    html! {
        table.card {
            thead { tr {
                th { "Consumer" } th { "State" } th { "Order" }
                @for name in ["Backlog", "Oldest", "Retrying", "Dead letters", "Nodes"] {
                    th.figure { (name) }
                }
            } }
            tbody {
                @for it in consumers {
                    tr {
                        th scope="row" { (consumer_link(visit, &it.id)) }
                        td data-name="State" { (parts::state(it)) }
                        td data-name="Order" { (words::ordering(it)) }
                        td.figure data-name="Backlog" { (words::backlog(it)) }
                        td.figure data-name="Oldest" { (parts::oldest(it)) }
                        td.figure data-name="Retrying" { (number(it.retries)) }
                        td.figure data-name="Dead letters" { (number(it.dead_letters)) }
                        td.figure data-name="Nodes" { (it.nodes) }
                    }
                }
            }
        }
    }
}
