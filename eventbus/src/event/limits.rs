//! The sizes past which input is refused.

use super::envelope::Envelope;
use super::headers::mistake_in_name;
use crate::error::{Error, Result};

const MIB: usize = 1024 * 1024;

/// A call is one SQL statement, and both databases cap a statement's values at about 1 GB.
const CALL_BYTES: usize = 512 * MIB;

/// The broker's size limits, set with [`Builder::limits`](crate::Builder::limits).
///
/// ```
/// let limits = eventbus::Limits::default().payload_bytes(32 * 1024 * 1024);
/// let builder = eventbus::builder().limits(limits);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    payload_bytes: usize,
    field_bytes: usize,
    header_bytes: usize,
    pub(crate) error_bytes: usize,
    pub(crate) memory_backlog: usize,
    pub(crate) memory_history: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            payload_bytes: 8 * MIB,
            field_bytes: 1024,
            header_bytes: 16 * 1024,
            error_bytes: 8 * 1024,
            memory_backlog: 10_000_000,
            memory_history: 10_000,
        }
    }
}

impl Limits {
    /// The largest JSON payload that a durable engine stores. Default: 8 MiB.
    #[must_use]
    pub fn payload_bytes(self, payload_bytes: usize) -> Self {
        Self { payload_bytes, ..self }
    }

    /// The longest name, key, tenant, correlation ID, causation ID or idempotency key.
    /// Default: 1 KiB.
    #[must_use]
    pub fn field_bytes(self, field_bytes: usize) -> Self {
        Self { field_bytes, ..self }
    }

    /// The most that the names and values of one event's headers come to. Default: 16 KiB.
    #[must_use]
    pub fn header_bytes(self, header_bytes: usize) -> Self {
        Self { header_bytes, ..self }
    }

    /// The length that a handler's error text is cut to. Default: 8 KiB.
    #[must_use]
    pub fn error_bytes(self, error_bytes: usize) -> Self {
        Self { error_bytes, ..self }
    }

    /// How many unhandled events the memory engine holds. Default: 10 million.
    #[must_use]
    pub fn memory_backlog(self, memory_backlog: usize) -> Self {
        Self { memory_backlog, ..self }
    }

    /// How many handled events the memory engine keeps for replay. Default: 10,000.
    #[must_use]
    pub fn memory_history(self, memory_history: usize) -> Self {
        Self { memory_history, ..self }
    }

    pub(crate) fn check_envelope(&self, envelope: &Envelope) -> Result<()> {
        let event = envelope.name();
        envelope.texts().try_for_each(|(field, text)| self.check_field(event, field, text))?;
        for (name, value) in envelope.headers() {
            let nul =
                || format!("its header {name:?} holds a NUL character, which stores cannot keep");
            if let Some(reason) = mistake_in_name(name).or_else(|| value.contains('\0').then(nul)) {
                return Err(Error::invalid_event(event, reason));
            }
        }
        let what = || format!("the size in bytes of the headers of `{event}`");
        let fix = "move the data into the event, or raise `Limits::header_bytes`";
        within(envelope.lineage.headers.bytes(), self.header_bytes, what, fix)
    }

    pub(crate) fn check_field(&self, event: &str, field: &str, text: &str) -> Result<()> {
        if text.contains('\0') {
            let reason = format!("its {field} holds a NUL character, which stores cannot keep");
            return Err(Error::invalid_event(event, reason));
        }
        let what = || format!("the size in bytes of the {field} of `{event}`");
        within(text.len(), self.field_bytes, what, "shorten it, or raise `Limits::field_bytes`")
    }

    pub(crate) fn check_payload(&self, event: &str, json: &str) -> Result<()> {
        let what = || format!("the size in bytes of the payload of `{event}`");
        let fix = "publish a reference to the data, or raise `Limits::payload_bytes`";
        within(json.len(), self.payload_bytes, what, fix)
    }

    pub(crate) fn check_call(bytes: usize) -> Result<()> {
        let what = || "the size in bytes of the events of this call".to_owned();
        within(bytes, CALL_BYTES, what, "split them over several `publish_all_in` calls")
    }

    pub(crate) fn check_backlog(&self, events: usize) -> Result<()> {
        if events <= self.memory_backlog {
            return Ok(());
        }
        Err(Error::LimitExceeded {
            what: "the number of events waiting in memory".to_owned(),
            size: events,
            limit: self.memory_backlog,
            fix: "let the consumers catch up, or raise `Limits::memory_backlog`".to_owned(),
            temporary: true,
        })
    }
}

fn within(size: usize, limit: usize, what: impl Fn() -> String, fix: &str) -> Result<()> {
    if size <= limit {
        Ok(())
    } else {
        Err(Error::LimitExceeded {
            what: what(),
            size,
            limit,
            fix: fix.to_owned(),
            temporary: false,
        })
    }
}
