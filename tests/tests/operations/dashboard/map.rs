//! The graph of the system.

use eventbus::{Config, Delivery, RawEvent, Registration};
use eventbus_tests::support::assert_mentions;

use super::company::{PARKING, SAGA, SCHEDULE, company};
use super::*;
use crate::shop::OrderBilled;

on_each_store!(the_map_links_schedules_events_and_consumers_and_marks_trouble);

/// A node's markup, with the lines that lead to it.
fn node<'a>(page: &'a str, name: &str) -> Option<&'a str> {
    page.split("<g>").find(|it| it.contains(&format!("<title>{name}: ")))
}

async fn the_map_links_schedules_events_and_consumers_and_marks_trouble(store: Store) {
    let audit = Registration::new(
        "audit",
        Config::fifo().pattern("order.*"),
        async |_: Delivery<RawEvent>| {},
    );
    let broker = company(&store, [audit]).await;
    let cause = broker.find_exhausted(1).await.unwrap().remove(0).envelope;
    broker.publish(OrderBilled { number: 1 }).caused_by(&cause).await.unwrap();
    broker.admin().pause_schedule(SCHEDULE).await.unwrap();
    let site = Site::on(&broker).await;
    let page = site.page_with("map", "2 open").await;
    assert!(!page.contains("eventbus.saga") && !page.contains("style="), "{page}");

    for (name, lines, marks) in [
        (SCHEDULE, 0, &["schedule trouble warning", "paused", "./overview#schedules"][..]),
        ("order.placed.v1", 1, &["./events?name=order.placed.v1", "/s<"]),
        ("order.billed.v1", 1, &["edge cause"]),
        (PARKING, 1, &["consumer trouble warning", "3 dead letters", "./consumer?id="]),
        (SAGA, 2, &["\"node saga\"", "./saga?id="]),
        ("audit", 2, &["\"node consumer\"", "backlog"]),
    ] {
        let node = node(&page, name).unwrap_or_else(|| panic!("no {name} in {page}"));
        assert_eq!(node.matches("class=\"edge").count(), lines, "{node}");
        assert_mentions(node, marks);
    }
    for filter in ["show=trouble", "name=+Notifications"] {
        let page = site.page(&format!("map?{filter}")).await;
        let shown = [PARKING, "order.placed.v1", "audit"].map(|name| node(&page, name).is_some());
        assert_eq!(shown, [true, true, false], "{filter}");
    }
    broker.stop().await.unwrap();
}
