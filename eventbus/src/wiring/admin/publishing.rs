//! Publishing without the event's type.

use std::fmt;
use std::time::{Duration, SystemTime};

use super::Console;
use crate::runtime::publishing::{Draft, Request};
use crate::vocabulary::envelope::{EventId, Lineage};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::limits::Limits;
use crate::vocabulary::record::{Due, Payload, Publication};
use crate::wiring::builder::IDEMPOTENCY_WINDOW;

/// An event as a name and JSON text, for [`Console::publish`]. Its options are those of
/// [`Publish`](crate::Publish).
#[derive(Clone)]
#[must_use]
pub struct JsonEvent {
    name: String,
    json: String,
    key: Option<String>,
    lineage: Lineage,
    occurred_at: Option<SystemTime>,
    idempotency_key: Option<String>,
    delay: Duration,
}

impl JsonEvent {
    /// The name includes the version: `order.paid.v1`.
    pub fn new(name: impl Into<String>, json: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            json: json.into(),
            key: None,
            lineage: Lineage::default(),
            occurred_at: None,
            idempotency_key: None,
            delay: Duration::ZERO,
        }
    }

    /// The text of the field that `#[event(key = …)]` names, which cannot be known without the type.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// The tenant that it belongs to.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.lineage.tenant = Some(tenant.into().into());
        self
    }

    /// What ties it to one piece of work. Default: its own ID.
    pub fn correlation_id(mut self, id: impl Into<String>) -> Self {
        self.lineage.correlation_id = Some(id.into().into());
        self
    }

    /// The ID of the event or request that caused it.
    pub fn causation_id(mut self, id: impl Into<String>) -> Self {
        self.lineage.causation_id = Some(id.into().into());
        self
    }

    /// When the fact happened. Default: now.
    pub fn occurred_at(self, time: impl Into<SystemTime>) -> Self {
        Self { occurred_at: Some(time.into()), ..self }
    }

    /// Drops it if another event with the same name, tenant and key came lately.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }

    /// Holds it back for this long.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    fn seal(self, limits: &Limits) -> Result<Publication> {
        let Self { name, json, key, lineage, occurred_at, idempotency_key, delay } = self;
        if !is_event_name(&name) {
            let reason = "a name is dot-separated segments of ASCII letters, digits, `-` and `_` \
                          that end in a version, such as `order.paid.v1`";
            return Err(Error::invalid_event(&name.escape_debug().to_string(), reason));
        }
        limits.check_payload(&name, &json)?;
        serde_json::from_str::<serde_json::Value>(&json).map_err(|error| {
            Error::invalid_event(&name, format!("its payload is not JSON: {error}"))
        })?;
        let request = Request {
            name: &name,
            drafts: Ok(vec![Draft { key: key.map(Into::into), payload: Payload::json(json) }]),
            lineage,
            occurred_at,
            idempotency_key,
            due: (!delay.is_zero()).then_some(Due::After(delay)),
            connection: None,
        };
        request.seal(limits, IDEMPOTENCY_WINDOW)
    }
}

/// The rule that `#[event]` applies at compile time.
fn is_event_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    name.rsplit_once(".v").is_some_and(|(stem, version)| {
        stem.split('.').all(|segment| !segment.is_empty() && segment.bytes().all(allowed))
            && version.len() <= 9
            && version.parse::<u32>().is_ok_and(|number| number.to_string() == version)
    })
}

impl Console {
    /// Stores an event and returns its ID. Nothing checks that the JSON fits the event's type: a
    /// consumer that cannot decode it parks it.
    pub async fn publish(&self, event: JsonEvent) -> Result<EventId> {
        let publication = event.seal(&Limits::default())?;
        let own = publication.as_original();
        Ok(self.store()?.append(publication).await?.unwrap_or(own).first_id)
    }
}

impl fmt::Debug for JsonEvent {
    // Payloads stay out of logs.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonEvent").field("name", &self.name).finish_non_exhaustive()
    }
}
