//! While the database is down.

use eventbus::Admin;
use eventbus_tests::support::{Server, assert_mentions};

use super::browser::{find, in_a_browser, until};
use super::*;

#[tokio::test]
async fn a_page_gives_the_cause_of_an_outage_and_recovers_by_itself() {
    let server = Server::create("postgres", &[]).await;
    let admin = Admin::migrate(server.address()).await.unwrap();
    let site = Site::serve(Dashboard::new(admin).behind_own_auth()).await;
    in_a_browser(async |browser| {
        browser.goto(&site.url("/overview")).await.unwrap();
        server.stop().await;
        // The pool's own answer, after its wait, would be that it has timed out.
        for (method, link) in [("GET", "dead-letters"), ("GET", "events"), ("POST", "pause?id=a")] {
            let reply = site.send(method, link, &["Sec-Fetch-Site: same-origin"]).await;
            assert_eq!(reply.status, 503);
            assert_mentions(&reply.body, &["refused"]);
            assert_eq!(reply.body.contains("refresh.js"), method == "GET");
        }
        find(browser, "p[@id='stale'][not(@hidden)]", "refused").await;
        until(browser, "document.querySelector('#mode').textContent == 'Stale'").await;
        server.start().await;
        until(browser, "document.querySelector('#stale').hidden").await;

        server.stop().await;
        browser.goto(&site.url("/events")).await.unwrap();
        find(browser, "p[@id='cause']", "refused").await;
        server.start().await;
        find(browser, "h3", "The log is empty").await;
    })
    .await;
}
