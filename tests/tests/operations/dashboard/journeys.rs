//! What an operator does, in a real browser.

use eventbus::{Config, Delivery, Registration};
use eventbus_tests::support::{Gate, Recorder, Server};
use fantoccini::Locator;
use fantoccini::key::Key;
use serde_json::Value;

use super::browser::{assert_fits_the_window, evaluate, find, in_a_browser, until};
use super::*;
use crate::shop::{OrderPlaced, settle, shop};

const SCRIPT: &str = "<script>document.title = 'taken'</script><img src=x onerror=alert(1)>";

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
        let focus = "document.activeElement.getBoundingClientRect().top";
        let top = evaluate(browser, focus).await.as_f64().unwrap();

        // The overview shows the trouble by itself, and leaves the focus where it was.
        broker.publish(OrderPlaced { number: 7, note: SCRIPT.to_owned() }).await.unwrap();
        find(browser, "li", "Has 1 dead letter.").await;
        assert_eq!(evaluate(browser, "document.activeElement.textContent").await, "stock");
        assert!((evaluate(browser, focus).await.as_f64().unwrap() - top).abs() <= 2.0);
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
        find(browser, "h3", "no longer waiting").await;
        settle(&broker).await;
        assert_eq!(handled.all(), [SCRIPT]);

        browser.goto(&site.url("/overview")).await.unwrap();
        broker.stop().await.unwrap();
        find(browser, "p[not(@hidden)]", "out of date").await;
    })
    .await;
}

#[tokio::test]
async fn behind_nginx_with_a_prefix_and_a_token_dead_letters_are_filtered_and_discarded() {
    let store = Store::sqlite();
    let broker = with_dead_letters(&store, &["no item 1", "no item 2", "closed"]).await;
    let site = Site::serve(Dashboard::new(broker.admin()).token("open-sesame")).await;
    let proxy = Server::create("nginx", &["/tools/shop/events", &site.url("")]).await;
    let address = proxy.address().strip_prefix("http://").unwrap();
    let (host, prefix) = address.split_at(address.find('/').unwrap());
    assert_eq!(request(host, &format!("GET {prefix}/overview"), &[]).await.status, 401);

    in_a_browser(async |browser| {
        let is_styled = "getComputedStyle(document.querySelector('header')).display == 'flex'";
        browser.goto(&format!("http://me:open-sesame@{address}/no/such/page")).await.unwrap();
        assert_eq!(evaluate(browser, is_styled).await, true);
        find(browser, "a", "Go to the overview").await.click().await.unwrap();
        find(browser, "li", "Has 3 dead letters.").await;
        broker.publish(OrderPlaced { number: 4, note: "closed".to_owned() }).await.unwrap();
        find(browser, "li", "Has 4 dead letters.").await;

        evaluate(browser, "document.querySelector('.problems .button').click()").await;
        find(browser, "h2", "4 dead letters found").await;
        let error = browser.find(Locator::Css("input[name=error]")).await.unwrap();
        error.send_keys(&format!(" NO ITEM # {}", char::from(Key::Enter))).await.unwrap();
        find(browser, "h2", "2 dead letters found").await;
        find(browser, "a", "Discard all").await.click().await.unwrap();
        find(browser, "button", "Discard 2 dead letters").await.click().await.unwrap();
        find(browser, "p", "Discarded 2 dead letters.").await;
        until(browser, is_styled).await;
        assert_eq!(browser.current_url().await.unwrap().path(), format!("{prefix}/dead-letters"));
    })
    .await;
    assert_eq!(parked(&broker).await, 2);

    // Without HTTPS, a browser on another machine sends only `Origin`.
    let headers = ["Authorization: Bearer open-sesame", &format!("Origin: http://{host}")];
    assert_eq!(request(host, &format!("POST {prefix}/pause?id=stock"), &headers).await.status, 303);
    broker.stop().await.unwrap();
}
