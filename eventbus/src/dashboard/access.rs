//! Who may see the dashboard at all.

use std::fmt;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMapExt as _};
use subtle::ConstantTimeEq as _;

#[derive(Clone)]
pub(super) enum Access {
    Token(Arc<str>),
    Check(Arc<dyn Fn(&Parts) -> bool + Send + Sync>),
    Anyone,
}

/// A refusal is plain text, since the style sheet is behind the same guard.
pub(super) async fn admit(State(access): State<Access>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    match access.refusal(&parts) {
        Some(refusal) => ([(CACHE_CONTROL, "no-store")], refusal).into_response(),
        None => next.run(Request::from_parts(parts, body)).await,
    }
}

impl Access {
    fn refusal(&self, request: &Parts) -> Option<Response> {
        match self {
            // An unset variable often becomes an empty text, which anyone could give.
            Self::Token(token) if token.trim().is_empty() => {
                let why = "The dashboard's token is blank, so it refuses every request. \
                           Give `Dashboard::token` a long random text.\n";
                Some((StatusCode::FORBIDDEN, why).into_response())
            }
            Self::Token(token) if !has_token(request, token) => {
                let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="eventbus", charset="UTF-8""#)];
                let advice = "Give the token as the password, with any user name.\n";
                Some((StatusCode::UNAUTHORIZED, challenge, advice).into_response())
            }
            Self::Check(allows) if !allows(request) => {
                Some((StatusCode::FORBIDDEN, "You may not see this dashboard.\n").into_response())
            }
            _ => None,
        }
    }
}

/// A token that was read from a file ends with a line break, which no browser can send.
fn has_token(request: &Parts, token: &str) -> bool {
    let is_right = |given: &str| given.trim().as_bytes().ct_eq(token.trim().as_bytes()).into();
    let headers = &request.headers;
    headers.typed_get::<Authorization<Basic>>().is_some_and(|it| is_right(it.password()))
        || headers.typed_get::<Authorization<Bearer>>().is_some_and(|it| is_right(it.token()))
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Token(_) => "Token",
            Self::Check(_) => "Check",
            Self::Anyone => "Anyone",
        })
    }
}
