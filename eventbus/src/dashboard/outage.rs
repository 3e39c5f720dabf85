//! Says at once why the store does not answer. A pool would wait for its timeout, and then report
//! only that.

use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::time::sleep;

use super::visit::{PageError, Visit};
use eventbus::{Admin, Error};

/// Most pages take less, and so cost no extra connection.
const FIRST_PING: Duration = Duration::from_millis(500);
const NEXT_PING: Duration = Duration::from_secs(2);

pub(super) async fn watch(visit: Visit, request: Request, next: Next) -> Response {
    let is_change = !request.method().is_safe();
    let answer = async {
        if !is_change {
            return next.run(request).await;
        }
        // The server drops this future when the tab is closed, and a change must outlive that.
        tokio::spawn(next.run(request)).await.unwrap_or_else(|error| {
            PageError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response()
        })
    };
    let error = tokio::select! {
        biased;
        response = answer => match response.status() {
            // A pooled connection that has just been cut does not know why.
            StatusCode::SERVICE_UNAVAILABLE => match visit.site.admin.ping().await {
                Ok(()) => return response,
                Err(error) => error,
            },
            _ => return response,
        },
        error = until_down(&visit.site.admin) => error,
    };
    let caveat =
        if is_change { ". Once the store is back, check whether the change was made." } else { "" };
    PageError::new(StatusCode::SERVICE_UNAVAILABLE, format!("{error}{caveat}")).into_response()
}

async fn until_down(admin: &Admin) -> Error {
    sleep(FIRST_PING).await;
    loop {
        if let Err(error) = admin.ping().await {
            return error;
        }
        sleep(NEXT_PING).await;
    }
}
