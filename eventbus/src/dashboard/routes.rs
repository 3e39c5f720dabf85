//! The paths. Every page is one segment deep, which is what lets links be relative.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodRouter, get, post};

use super::visit::PageError;
use super::{Site, actions, pages};

pub(super) fn all() -> Router<Arc<Site>> {
    let not_a_page = "This address belongs to a button, and is no page.";
    Router::new()
        .route("/", get(pages::overview::page))
        .route("/overview", get(pages::overview::page))
        .route("/problems", get(pages::problems::page))
        .route("/map", get(pages::map::page))
        .route("/consumer", get(pages::consumer::page))
        .route("/dead-letters", get(pages::dead_letters::groups))
        .route("/dead-letter-list", get(pages::dead_letters::list))
        .route("/dead-letter", get(pages::dead_letter::page))
        .route("/retries", get(pages::retries::page))
        .route("/retry", get(pages::retry::page))
        .route("/delayed", get(pages::delayed::page))
        .route("/delayed-event", get(pages::delayed_event::page))
        .route("/sagas", get(pages::sagas::page))
        .route("/saga", get(pages::saga::page))
        .route("/saga-instance", get(pages::saga_instance::page))
        .route("/events", get(pages::events::page))
        .route("/event", get(pages::event::page))
        .route("/trace", get(pages::trace::page))
        .route("/pause", post(actions::pause))
        .route("/resume", post(actions::resume))
        .route("/schedule", post(actions::schedule))
        .route("/resubmit-one", post(actions::resubmit_one))
        .route("/resubmit", get(pages::question::resubmit).post(actions::resubmit))
        .route("/discard", get(pages::question::discard).post(actions::discard))
        .route("/cancel", get(pages::delayed_event::question).post(actions::cancel))
        .route("/end", get(pages::saga_instance::question).post(actions::end))
        .route("/style.css", asset("text/css", include_str!("assets/style.css")))
        .route("/refresh.js", asset("text/javascript", include_str!("assets/refresh.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .method_not_allowed_fallback(async move || {
            PageError::new(StatusCode::METHOD_NOT_ALLOWED, not_a_page)
        })
        .fallback(async || PageError::not_found("The dashboard has no page at this address."))
}

fn asset(kind: &'static str, text: &'static str) -> MethodRouter<Arc<Site>> {
    get(async move || ([(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], text))
}
