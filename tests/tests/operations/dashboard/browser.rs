//! Headless Chromium.

use std::os::unix::fs::MetadataExt as _;
use std::panic::{AssertUnwindSafe, resume_unwind};

use eventbus_tests::support::{Child, TEST_TIMEOUT, eventually, within};
use fantoccini::elements::Element;
use fantoccini::{Client, ClientBuilder, Locator};
use futures_util::FutureExt as _;
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::Semaphore;

/// More at once would starve each other, and the other tests, on two cores.
static BROWSERS: Semaphore = Semaphore::const_new(2);

/// Runs `journey` in a browser of its own, which is closed even if the journey fails.
pub async fn in_a_browser(journey: impl AsyncFnOnce(&Client)) {
    let _permit = BROWSERS.acquire().await.unwrap();
    let driver = Child::spawn(Command::new("chromedriver").arg("--port=0"));
    let started = driver.stdout.wait_for_line("started successfully on port").await;
    let port = started.trim_end_matches('.').rsplit(' ').next().unwrap();

    let profile = tempfile::tempdir().unwrap();
    let mut flags = vec![format!("--user-data-dir={}", profile.path().display())];
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                 --disable-background-networking --disable-component-update \
                 --disable-dev-shm-usage --no-proxy-server";
    flags.extend(quiet.split(' ').map(str::to_owned));
    flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".to_owned());
    // Chromium's sandbox refuses to run as root.
    if profile.path().metadata().unwrap().uid() == 0 {
        flags.push("--no-sandbox".to_owned());
    }
    let options = [("goog:chromeOptions".to_owned(), json!({ "args": flags }))];
    let mut builder = ClientBuilder::new(HttpConnector::new());
    builder.capabilities(options.into_iter().collect());
    let browser = within("Chromium", builder.connect(&format!("http://127.0.0.1:{port}"))).await;
    let browser = browser.unwrap();

    let outcome = AssertUnwindSafe(journey(&browser)).catch_unwind().await;
    browser.close().await.unwrap();
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
}

/// Waits for an element of this kind that has this text.
pub async fn find(browser: &Client, kind: &str, text: &str) -> Element {
    let path = format!("//main//{kind}[contains(., '{text}')]");
    let found = browser.wait().at_most(TEST_TIMEOUT).for_element(Locator::XPath(&path)).await;
    found.unwrap_or_else(|error| panic!("no {path}: {error}"))
}

pub async fn evaluate(browser: &Client, expression: &str) -> Value {
    browser.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
}

pub async fn until(browser: &Client, condition: &str) {
    eventually(condition, async || evaluate(browser, condition).await == true).await;
}

pub async fn assert_fits_the_window(browser: &Client) {
    let fits = "document.documentElement.scrollWidth <= document.documentElement.clientWidth";
    assert_eq!(evaluate(browser, fits).await, true, "{}", browser.current_url().await.unwrap());
}
