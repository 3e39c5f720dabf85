//! The dashboard, mounted in an application.

mod access;
mod browser;
mod changes;
mod company;
mod delayed;
mod filters;
mod journeys;
mod live;
mod looks;
mod map;
#[cfg(feature = "postgres")]
mod outage;
mod pages;
mod sagas;

use std::collections::BTreeSet;

use axum::Router;
use eventbus::{Broker, Dashboard};
use eventbus_tests::support::eventually;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::http::{Reply, request};
use crate::shop::with_dead_letters;
use crate::stores::Store;

const PREFIX: &str = "/ops/bus";

struct Site {
    address: String,
    _server: JoinSet<std::io::Result<()>>,
}

impl Site {
    async fn on(broker: &Broker) -> Self {
        Self::serve(Dashboard::new(broker.admin()).behind_own_auth()).await
    }

    async fn serve(dashboard: Dashboard<true>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, mut server) = (listener.local_addr().unwrap().to_string(), JoinSet::new());
        let app = Router::new().nest(PREFIX, dashboard.router());
        server.spawn(axum::serve(listener, app).into_future());
        Self { address, _server: server }
    }

    fn url(&self, page: &str) -> String {
        format!("http://{}{PREFIX}{page}", self.address)
    }

    async fn send(&self, method: &str, link: &str, headers: &[&str]) -> Reply {
        let link = link.trim_start_matches("./");
        request(&self.address, &format!("{method} {PREFIX}/{link}"), headers).await
    }

    async fn page(&self, link: &str) -> String {
        let reply = self.send("GET", link, &[]).await;
        assert_eq!(reply.status, 200, "{link}: {reply:#?}");
        reply.body
    }

    /// The page, once its text has `wanted`.
    async fn page_with(&self, link: &str, wanted: &str) -> String {
        let mut page = String::new();
        eventually(wanted, async || {
            page = self.page(link).await;
            text(&page).contains(wanted)
        })
        .await;
        page
    }

    /// Follows a list to its end: the rows of each page, and how many different rows there are.
    async fn walk(&self, first: &str, row: &str) -> (Vec<usize>, usize) {
        let (mut next, mut rows, mut sizes) = (Some(first.to_owned()), BTreeSet::new(), Vec::new());
        while let Some(link) = next {
            let page = self.page(&link).await;
            sizes.push(links(&page, row).len());
            rows.extend(links(&page, row));
            next = links(&page, "rel=\"next\" href=\"").pop();
        }
        (sizes, rows.len())
    }

    /// Submits a form as a browser does, and says where that leads.
    async fn submit(&self, link: &str) -> String {
        let reply = self.send("POST", link, &["Sec-Fetch-Site: same-origin"]).await;
        assert_eq!(reply.status, 303, "{link}: {reply:#?}");
        reply.header("location").unwrap().to_owned()
    }
}

/// The addresses that follow `before`, which ends with an attribute's opening quote.
fn links(page: &str, before: &str) -> Vec<String> {
    let link = |rest: &str| rest.split('"').next().unwrap().replace("&amp;", "&");
    page.split(before).skip(1).map(link).collect()
}

/// Where the page's buttons post to.
fn buttons(page: &str) -> Vec<String> {
    links(page, "method=\"post\" action=\"")
}

/// What a reader sees, and can copy.
fn text(page: &str) -> String {
    let text: String = page.split('<').map(|it| it.split_once('>').map_or(it, |it| it.1)).collect();
    text.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// The text of each row of the page's tables.
fn rows(page: &str) -> Vec<String> {
    let rows = page.split("<tr>").filter(|row| row.contains("scope=\"row\""));
    rows.map(|row| text(row.split("</tr>").next().unwrap())).collect()
}

fn encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

async fn parked(broker: &Broker) -> usize {
    broker.find_exhausted(1000).await.unwrap().len()
}
