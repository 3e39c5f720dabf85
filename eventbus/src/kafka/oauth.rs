//! Tokens for SASL `OAUTHBEARER`.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::SystemTime;

use crate::error::{BoxError, panic_message};
use crate::time;

pub(super) type TokenSource = Arc<dyn Fn() -> Result<OAuthToken, BoxError> + Send + Sync>;

/// What [`Kafka::oauth_token`](crate::Kafka::oauth_token) returns.
pub struct OAuthToken {
    token: String,
    expires_at: SystemTime,
}

impl OAuthToken {
    /// A bearer token, without the word "Bearer".
    pub fn new(token: impl Into<String>, expires_at: SystemTime) -> Self {
        Self { token: token.into(), expires_at }
    }
}

impl fmt::Debug for OAuthToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuthToken").field("expires_at", &self.expires_at).finish_non_exhaustive()
    }
}

pub(super) fn fetch(source: Option<&TokenSource>) -> Result<rdkafka::client::OAuthToken, BoxError> {
    let source = source.ok_or("there is no token; give one with `Kafka::oauth_token`")?;
    let OAuthToken { token, expires_at } = catch_unwind(AssertUnwindSafe(|| source()))
        .map_err(|panic| format!("`oauth_token` panicked: {}", panic_message(&*panic)))??;
    Ok(rdkafka::client::OAuthToken {
        // A token that was read from a file ends in a line break.
        token: token.trim().to_owned(),
        // Only librdkafka's log has it. The broker takes the principal from the token.
        principal_name: "eventbus".to_owned(),
        lifetime_ms: time::to_micros(expires_at) / 1000,
    })
}
