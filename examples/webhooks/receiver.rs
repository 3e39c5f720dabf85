//! Someone else's server. It takes 100 webhooks a second from a tenant, and is down for a while.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use axum::http::StatusCode;

#[derive(Default)]
pub struct Received {
    /// Each one's tenant and time.
    pub accepted: Vec<(String, Instant)>,
    went_down: Option<Instant>,
}

/// Returns its URL.
pub async fn start() -> std::io::Result<(String, Arc<Mutex<Received>>)> {
    let (listener, received) =
        (tokio::net::TcpListener::bind("127.0.0.1:0").await?, Arc::default());
    let url = format!("http://{}", listener.local_addr()?);
    let routes = axum::Router::new().route("/{tenant}", axum::routing::post(receive));
    tokio::spawn(axum::serve(listener, routes.with_state(Arc::clone(&received))).into_future());
    Ok((url, received))
}

async fn receive(
    Path(tenant): Path<String>,
    State(received): State<Arc<Mutex<Received>>>,
) -> StatusCode {
    let mut received = received.lock().expect("the receiver does not panic");
    if received.accepted.len() == 250
        && received.went_down.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(2)
    {
        return StatusCode::SERVICE_UNAVAILABLE;
    }
    let is_recent = |it: &&(String, Instant)| it.0 == tenant && it.1.elapsed().as_secs() == 0;
    if received.accepted.iter().filter(is_recent).count() >= 100 {
        return StatusCode::TOO_MANY_REQUESTS;
    }
    received.accepted.push((tenant, Instant::now()));
    StatusCode::NO_CONTENT
}
