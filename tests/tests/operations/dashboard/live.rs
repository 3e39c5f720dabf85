//! What a refresh may not disturb.

use fantoccini::Client;
use fantoccini::actions::{InputSource as _, MouseActions, PointerAction};

use super::browser::{evaluate, find, in_a_browser, until};
use super::*;
use crate::shop::{OrderPlaced, settle};

const IS_PAUSED: &str = "document.querySelector('#mode').textContent == 'Paused'";
const IS_LIVE: &str = "document.querySelector('#mode').textContent == 'Live'";
const FIRST_GROUP: &str = "document.querySelector('th.text').textContent";

async fn park(broker: &Broker, error: &str, count: u64) {
    let orders = (0..count).map(|number| OrderPlaced { number, note: error.to_owned() });
    broker.publish_all(orders).await.unwrap();
    settle(broker).await;
}

async fn point_at(browser: &Client, x: f64, y: f64) {
    let moved =
        MouseActions::new("mouse".to_owned()).then(PointerAction::MoveTo { duration: None, x, y });
    browser.perform_actions(moved).await.unwrap();
}

/// Waits until a whole refresh has begun and ended from now.
async fn refreshed(browser: &Client) {
    evaluate(browser, "performance.clearResourceTimings()").await;
    let fetches =
        "performance.getEntriesByType('resource').filter(it => it.initiatorType == 'fetch')";
    until(browser, &format!("{fetches}.length >= 3")).await;
}

#[tokio::test]
async fn groups_do_not_change_places_under_the_pointer_or_the_focus() {
    let store = Store::sqlite();
    let broker = with_dead_letters(&store, &["sold out", "sold out", "closed"]).await;
    let site = Site::on(&broker).await;
    in_a_browser(async |browser| {
        // The whole page fits, so no scrolling can make up for a row that moves.
        browser.set_window_size(1280, 1600).await.unwrap();
        browser.goto(&site.url("/consumer?id=stock")).await.unwrap();
        let button = "document.querySelector('tbody .button')";
        let place = evaluate(browser, &format!("{button}.getBoundingClientRect()")).await;
        let [x, y] = ["x", "y"].map(|it| place[it].as_f64().unwrap().round() + 9.0);
        point_at(browser, x, y).await;
        let pointed = format!("document.elementFromPoint({x}, {y}).href");
        let target = evaluate(browser, &pointed).await;
        assert!(target.as_str().unwrap().ends_with("resubmit?consumer=stock&cause=sold+out"));

        park(&broker, "closed", 2).await;
        refreshed(browser).await;
        assert_eq!(evaluate(browser, IS_PAUSED).await, true);
        assert_eq!(evaluate(browser, &pointed).await, target);
        point_at(browser, 1.0, 1.0).await;
        until(browser, &format!("{FIRST_GROUP} == 'closed' && {IS_LIVE}")).await;

        evaluate(browser, &format!("{button}.focus()")).await;
        let focus =
            "[document.activeElement.href, document.activeElement.getBoundingClientRect().y]";
        let before = evaluate(browser, focus).await;
        park(&broker, "sold out", 2).await;
        refreshed(browser).await;
        assert_eq!(evaluate(browser, focus).await, before);
        assert_eq!(evaluate(browser, IS_PAUSED).await, true);
        evaluate(browser, "document.activeElement.blur()").await;
        until(browser, &format!("{FIRST_GROUP} == 'sold out' && {IS_LIVE}")).await;
    })
    .await;
    broker.stop().await.unwrap();
}

#[tokio::test]
async fn selected_or_typed_text_pauses_the_page_and_it_says_so() {
    let store = Store::sqlite();
    let broker = with_dead_letters(&store, &["sold out"]).await;
    let site = Site::on(&broker).await;
    in_a_browser(async |browser| {
        browser.goto(&site.url("/overview")).await.unwrap();
        evaluate(browser, "getSelection().selectAllChildren(document.querySelector('.problems'))")
            .await;
        until(browser, IS_PAUSED).await;
        park(&broker, "sold out", 1).await;
        refreshed(browser).await;
        assert_eq!(
            evaluate(browser, "`${getSelection()}`.includes('Has 1 dead letter.')").await,
            true
        );
        evaluate(browser, "getSelection().empty()").await;
        find(browser, "li", "Has 2 dead letters.").await;
        until(browser, IS_LIVE).await;

        browser.goto(&site.url("/map")).await.unwrap();
        let field = "document.querySelector('input[name=name]')";
        evaluate(browser, &format!("({field}.focus(), {field}.value = 'sto', {field}.blur())"))
            .await;
        park(&broker, "sold out", 1).await;
        refreshed(browser).await;
        assert_eq!(
            evaluate(browser, &format!("{field}.value == 'sto' && {IS_PAUSED}")).await,
            true
        );
        evaluate(browser, &format!("{field}.value = ''")).await;
        find(browser, "*[local-name()='text']", "3 dead letters").await;
    })
    .await;
    broker.stop().await.unwrap();
}
