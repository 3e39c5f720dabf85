//! What an operator does, in a real browser.

use eventbus::{Config, Delivery, Registration};
use eventbus_tests::support::{Gate, PATIENCE, Recorder};
use fantoccini::elements::Element;
use fantoccini::key::Key;
use fantoccini::{Client, Locator};
use serde_json::Value;

use super::browser::in_a_browser;
use super::*;
use crate::shop::{OrderPlaced, settle, shop};

const SCRIPT: &str = "<script>document.title = 'taken'</script><img src=x onerror=alert(1)>";

/// Waits for an element of this kind that has this text.
async fn find(browser: &Client, kind: &str, text: &str) -> Element {
    let path = format!("//main//{kind}[contains(., '{text}')]");
    let found = browser.wait().at_most(PATIENCE).for_element(Locator::XPath(&path)).await;
    found.unwrap_or_else(|error| panic!("no {path}: {error}"))
}

async fn evaluate(browser: &Client, expression: &str) -> Value {
    browser.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
}

async fn assert_fits_the_window(browser: &Client) {
    let fits = "document.documentElement.scrollWidth <= document.documentElement.clientWidth";
    assert_eq!(evaluate(browser, fits).await, true, "{}", browser.title().await.unwrap());
}

#[tokio::test]
async fn a_dead_letter_that_holds_a_script_is_found_read_and_resubmitted_on_a_phone() {
    let (store, fixed, handled) = (Store::sqlite(), Gate::closed(), Recorder::new());
    let (is_fixed, handles) = (fixed.clone(), handled.clone());
    let stock = move |order: Delivery<OrderPlaced>| {
        let outcome = is_fixed.is_open().then(|| handles.record(order.note.clone()));
        async move { outcome.ok_or(format!("cannot print {}", order.note)) }
    };
    let stock = Registration::new("stock", Config::fifo().attempts(1), stock);
    let broker = shop([stock]).run(store.url()).await.unwrap();
    let site = Site::on(&broker).await;

    in_a_browser(async |browser| {
        browser.set_window_size(390, 800).await.unwrap();
        browser.goto(&site.url("")).await.unwrap();
        find(browser, "span", "All is well").await;
        evaluate(browser, "document.querySelector('tbody a').focus()").await;

        // The overview shows the trouble by itself, and leaves the focus where it was.
        broker.publish(OrderPlaced { number: 7, note: SCRIPT.to_owned() }).await.unwrap();
        find(browser, "li", "Has 1 dead letter.").await;
        assert_eq!(evaluate(browser, "document.activeElement.textContent").await, "stock");
        assert_fits_the_window(browser).await;

        evaluate(browser, "document.querySelector('.problems .button').click()").await;
        for link in ["cannot print <script>", "order.placed.v1"] {
            let link = find(browser, "a", link).await;
            assert_fits_the_window(browser).await;
            link.send_keys(&Key::Enter).await.unwrap();
        }
        let payload = find(browser, "pre", "note").await.text().await.unwrap();
        assert!(payload.contains(SCRIPT), "{payload}");
        assert_eq!(browser.title().await.unwrap(), "Dead letter · eventbus");
        assert_eq!(
            evaluate(browser, "document.querySelector('main img, main script')").await,
            Value::Null
        );
        assert_fits_the_window(browser).await;

        fixed.open();
        find(browser, "button", "Resubmit").await.click().await.unwrap();
        find(browser, "p", "Resubmitted 1 dead letter.").await;
        settle(&broker).await;
        assert_eq!(handled.all(), [SCRIPT]);

        browser.goto(&site.url("/overview")).await.unwrap();
        broker.stop().await.unwrap();
        find(browser, "p[not(@hidden)]", "out of date").await;
    })
    .await;
}
