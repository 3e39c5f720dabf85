//! What every request passes: who may change things, and what a browser may do with a page.

use axum::extract::Request;
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::visit::{PageError, Visit};

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Under `no-referrer`, our own forms would be sent with `Origin: null`.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(super) async fn guard(visit: Visit, request: Request, next: Next) -> Response {
    let is_read = request.method().is_safe();
    let mut response = match refusal(&visit, &request) {
        Some(why) => PageError::new(StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    if let Some(trouble) = response.extensions_mut().remove::<PageError>() {
        response = trouble.page(&visit, is_read);
    }
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn refusal(visit: &Visit, request: &Request) -> Option<&'static str> {
    if request.method().is_safe() {
        None
    } else if visit.site.read_only {
        Some("This dashboard is read-only. Nothing was changed.")
    } else if !is_from_our_page(request) {
        Some(
            "The request did not come from the dashboard's own pages, so nothing was changed. \
             Behind a proxy without HTTPS, pass the Host header on as it is.",
        )
    } else {
        None
    }
}

/// Pages can set neither header. Browsers send the first only over HTTPS and to loopback.
fn is_from_our_page(request: &Request) -> bool {
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    match (text("sec-fetch-site"), text("origin").and_then(|origin| origin.split_once("://"))) {
        (Some(site), _) => site == "same-origin",
        (None, Some((_, origin))) => text("host").is_some_and(|it| it.eq_ignore_ascii_case(origin)),
        (None, None) => false,
    }
}
