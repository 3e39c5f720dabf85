//! The administration layer as web pages. They are rendered on the server, where every stored text
//! is escaped, and work without their one script, which only keeps them fresh.

mod actions;
mod guard;
mod history;
mod layout;
mod pages;
mod parts;
mod plot;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};

use self::history::History;
use super::admin::{Admin, Console};

/// Web pages that show a store's consumers, dead letters and events, and steer them.
///
/// It authenticates nobody, and shows payloads. Put it behind your own authentication.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), eventbus::Error> {
/// # let broker = eventbus::run(eventbus::Memory).await?;
/// let dashboard = eventbus::Dashboard::new(broker.admin());
/// let app: axum::Router = axum::Router::new().nest("/admin/events", dashboard.router());
/// # broker.stop().await }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dashboard {
    admin: Admin,
    read_only: bool,
}

/// What all requests to one router share.
struct Site {
    admin: Console,
    read_only: bool,
    history: History,
}

impl Dashboard {
    /// On [`Broker::admin`](crate::Broker::admin), or on [`Admin::connect`].
    pub fn new(admin: Admin) -> Self {
        Self { admin, read_only: false }
    }

    /// Whether to hide the buttons and refuse every change. The default is `false`.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// A router for axum 0.8. Its links are relative, so it works under any prefix.
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        let Self { admin, read_only } = self;
        let site = Arc::new(Site { admin: Console(admin), read_only, history: History::default() });
        history::keep_sampling(&site);
        // Every page is one segment deep, which is what lets links be relative.
        Router::new()
            .route("/", get(pages::overview::page))
            .route("/overview", get(pages::overview::page))
            .route("/consumer", get(pages::consumer::page))
            .route("/dead-letters", get(pages::dead_letters::groups))
            .route("/dead-letter-list", get(pages::dead_letters::list))
            .route("/dead-letter", get(pages::dead_letter::page))
            .route("/events", get(pages::events::page))
            .route("/event", get(pages::event::page))
            .route("/trace", get(pages::trace::page))
            .route("/pause", post(actions::pause))
            .route("/resume", post(actions::resume))
            .route("/resubmit", post(actions::resubmit))
            .route("/discard", get(pages::discard::page).post(actions::discard))
            .route("/style.css", asset("text/css", include_str!("assets/style.css")))
            .route("/refresh.js", asset("text/javascript", include_str!("assets/refresh.js")))
            .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
            .route_layer(from_fn_with_state(site.clone(), guard::guard))
            .with_state(site)
    }
}

fn asset(kind: &'static str, text: &'static str) -> MethodRouter<Arc<Site>> {
    get(async move || ([(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], text))
}
