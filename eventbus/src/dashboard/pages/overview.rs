//! The whole bus at a glance.

use std::cmp::Reverse;

use maud::{Markup, html};

use crate::dashboard::layout::{Page, Section};
use crate::dashboard::parts::{
    self, action, consumer_link, empty, no_rows, pager, table, tile, time,
};
use crate::dashboard::plot::{WINDOW, plot};
use crate::dashboard::visit::{Answer, PAGE, Visit};
use crate::dashboard::words::{self, counted, number};
use crate::dashboard::wrapping::wrapped;
use eventbus::{ConsumerStatus, Health, ScheduleStatus};

const STEPS: u32 = 60;
/// More would push the figures off the screen, so a page of their own lists them all.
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
        @if status.problems.len() > MOST_PROBLEMS {
            p {
                "These are the worst " (MOST_PROBLEMS) ". "
                a href=(visit.link("problems", [])) { "See all " (verdict) }
            }
        }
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
            @if rest.is_empty() {
                (no_rows(&visit, "skip", Markup::default()))
            } @else {
                (consumers(&visit, rest.iter().take(PAGE)))
            }
            (pager(&visit, "skip", (rest.len() > PAGE).then(|| skip + PAGE)))
        }
        @if !status.schedules.is_empty() {
            h2 #schedules { "Schedules" }
            (schedules(&visit, &status.schedules))
        }
    };
    Ok(Page::new(Section::Overview, "Overview")
        .live()
        .beside_title(beside_title)
        .render(&visit, body))
}

fn consumers<'a>(visit: &Visit, consumers: impl Iterator<Item = &'a ConsumerStatus>) -> Markup {
    let rows = html! {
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
    };
    table(
        &[
            "Consumer",
            "State",
            "Order",
            "#Backlog",
            "#Oldest",
            "#Retrying",
            "#Dead letters",
            "#Nodes",
        ],
        rows,
    )
}

fn schedules(visit: &Visit, schedules: &[ScheduleStatus]) -> Markup {
    let rows = html! {
        @for it in schedules {
            @let switch = if it.paused { ("resume", "Resume") } else { ("pause", "Pause") };
            tr {
                th scope="row" { (wrapped(&it.id)) }
                td data-name="State" { (words::schedule_state(it)) }
                td data-name="When" { (wrapped(&it.when)) }
                @for (name, at) in [("Last", it.last), ("Next", it.next)] {
                    td data-name=(name) { @match at { Some(at) => (time(at)), None => "–" } }
                }
                td { .actions {
                    @for (deed, label) in [switch, ("run", "Run now")] {
                        (action(visit, ("schedule", label), [("id", &*it.id), ("do", deed)]))
                    }
                } }
            }
        }
    };
    table(&["Schedule", "State", "When", "Last", "Next", ""], rows)
}
