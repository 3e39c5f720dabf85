//! The dashboard, mounted in an application.

mod browser;
mod changes;
mod journeys;
mod pages;

use axum::Router;
use eventbus::{Broker, Dashboard};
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
        Self::serve(Dashboard::new(broker.admin())).await
    }

    async fn serve(dashboard: Dashboard) -> Self {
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

async fn parked(broker: &Broker) -> usize {
    broker.find_exhausted(1000).await.unwrap().len()
}
