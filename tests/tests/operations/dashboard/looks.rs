//! Every page at the widths of a phone, a tablet and a laptop. If `EVENTBUS_TEST_SCREENSHOTS` names
//! a folder, a picture of each goes there.

use std::path::Path;

use eventbus::{Config, Delivery, Memory, RawEvent, Registration};
use fantoccini::Client;
use serde_json::json;

use super::browser::{assert_fits_the_window, evaluate, in_a_browser, until};
use super::company::{PARKING, RETRYING, SAGA, SCHEDULE, company};
use super::*;
use crate::shop::shop;

/// The words of ordinary length that lie on two lines.
const BROKEN_WORDS: &str = "(() => {
    const [walker, broken] = [document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), []];
    for (let node; (node = walker.nextNode()); ) {
        if (node.parentElement.closest('pre')) continue;
        for (const { 0: word, index } of node.data.matchAll(/[A-Z]?[a-z0-9]+/g)) {
            const range = new Range();
            range.setStart(node, index);
            range.setEnd(node, index + word.length);
            if (new Set([...range.getClientRects()].map((it) => it.top)).size > 1 && word.length <= 20) broken.push(word);
        }
    }
    return broken;
})()";

const TABLES_FIT: &str =
    "[...document.querySelectorAll('.rows, .map')].every(it => it.scrollWidth <= it.clientWidth)";

/// The nodes that overlap another, or whose text sticks out.
const UNREADABLE_NODES: &str = "[...document.querySelectorAll('.node')].filter((node, _, all) => {
    const frame = (it) => it.querySelector('rect').getBoundingClientRect();
    const own = frame(node);
    const meets = (it) => it.left < own.right && own.left < it.right && it.top < own.bottom && own.top < it.bottom;
    return all.some((it) => it != node && meets(frame(it)))
        || [...node.querySelectorAll('text')].some((it) => it.getBoundingClientRect().right > own.right);
}).map((it) => it.textContent)";

async fn look_at(browser: &Client, site: &Site, pages: &[String], series: &str) {
    for width in [360, 860, 1280] {
        browser.set_window_size(width, 1400).await.unwrap();
        until(browser, &format!("innerWidth == {width}")).await;
        for (nth, link) in pages.iter().enumerate() {
            browser.goto(&site.url(&format!("/{link}"))).await.unwrap();
            if let Some(folder) = std::env::var_os("EVENTBUS_TEST_SCREENSHOTS") {
                let page = link.split('?').next().unwrap();
                let file = Path::new(&folder).join(format!("{series}-{nth:02}-{page}-{width}.png"));
                std::fs::write(file, browser.screenshot().await.unwrap()).unwrap();
            }
            assert_fits_the_window(browser).await;
            let flaws = format!("[{TABLES_FIT}, {BROKEN_WORDS}, {UNREADABLE_NODES}]");
            assert_eq!(evaluate(browser, &flaws).await, json!([true, [], []]), "{link} at {width}");
        }
    }
}

#[tokio::test]
async fn with_long_names_no_page_scrolls_sideways_and_no_word_breaks_apart() {
    let store = Store::sqlite();
    let broker = company(&store, []).await;
    broker.admin().pause_schedule(SCHEDULE).await.unwrap();
    let site = Site::on(&broker).await;
    let lists = "overview problems map dead-letters dead-letter-list discard retries delayed sagas \
                 events events?since=typo event?position=1 nothing";
    let mut pages = Vec::from_iter(lists.split(' ').map(str::to_owned));
    pages.extend([PARKING, RETRYING].map(|id| format!("consumer?id={id}")));
    pages.extend(
        ["saga", "saga-instance", "end"]
            .map(|page| format!("{page}?id={SAGA}{}", if page == "saga" { "" } else { "&key=1" })),
    );
    for (list, page) in [
        ("dead-letter-list", "dead-letter"),
        ("retries", "retry"),
        ("delayed", "cancel"),
        ("event?position=1", "trace"),
    ] {
        pages.push(format!("{page}?{}", links(&site.page(list).await, &format!("./{page}?"))[0]));
    }
    in_a_browser(async |browser| look_at(browser, &site, &pages, "company").await).await;
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn the_map_of_a_hundred_consumers_is_readable() {
    let topics = ["order", "invoice", "parcel", "customer", "refund"];
    let name = |n: usize| format!("{}.step-{}.v1", topics[n % 20 / 4], n % 4);
    let consumer = |n: usize| {
        let config = Config::unordered().pattern(name(n));
        let config = if n.is_multiple_of(7) { config.pattern(name(n + 1)) } else { config };
        let id = format!("{}.department.worker-{n}", topics[n % 5]);
        Registration::new(id, config, async |_: Delivery<RawEvent>| {})
    };
    let broker = shop((0..100).map(consumer)).run(Memory).await.unwrap();
    broker.admin().pause("invoice.department.worker-21").await.unwrap();
    for n in 0..20 {
        broker.publish_raw(&name(n), "{}").await.unwrap();
    }
    let site = Site::on(&broker).await;
    in_a_browser(async |browser| {
        look_at(browser, &site, &["map".to_owned()], "hundred").await;
        assert_eq!(evaluate(browser, "document.querySelectorAll('.wide .node').length").await, 120);
        let scale = "document.querySelector('.map .wide').getScreenCTM().a";
        assert_eq!(evaluate(browser, &format!("{scale} >= 1")).await, true);
    })
    .await;
}
