//! The event that tells of a dead letter.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::definition::RESERVED;
use super::progress::{DeliveryState, PendingDelivery};
use crate::event::envelope::{Envelope, EventId, Text};
use crate::event::message::Selection;
use crate::event::record::{IdempotencyKey, Payload, Publication, Record};
use crate::event::{Event, Probe, Storable};

/// How long an idempotency key keeps a repeated save from publishing `Parked` twice.
const REPEAT_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);

/// A consumer has parked an event as a dead letter. Take it like any other event, to raise an alert
/// or to compensate.
///
/// It commits with the dead letter, and has the tenant and the correlation ID of the event that was
/// parked. Its key is the consumer's ID. It is written only if some consumer of the store takes it,
/// and never for a `Parked` that is parked itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Parked {
    /// The ID of the consumer that gave up.
    pub consumer: String,
    /// What [`Admin::dead_letter`](crate::Admin::dead_letter) and
    /// [`Broker::resubmit`](crate::Broker::resubmit) take.
    pub reference: String,
    /// The text of the last error.
    pub error: String,
    /// The ID of the event that was parked.
    pub event_id: String,
    /// That event's name.
    pub event_name: String,
}

// `#[event]` would also link it into the contracts of every application.
impl Event for Parked {
    const NAME: &'static str = "eventbus.parked.v1";
    const VERSION: u32 = 1;
    const HAS_KEY: bool = true;

    fn probe() -> &'static Probe {
        static PROBE: Probe = Probe {
            name: Parked::NAME,
            version: Parked::VERSION,
            type_name: "eventbus::Parked",
            key_field: Some("consumer"),
            codec: Parked::CODEC,
            one_way: false,
            same_variant: None,
            duplicate: |value| Some(Box::new(value.downcast_ref::<Parked>()?.clone())),
            upcast: None,
            description: None,
        };
        &PROBE
    }

    fn __key(&self) -> Option<Text> {
        Some(self.consumer.as_str().into())
    }
}

impl Parked {
    /// Whether a consumer asks for it. A pattern such as `*` is meant for the application's events.
    pub(crate) fn is_asked_for(takes: &Selection) -> bool {
        takes.fitting(Self::NAME).any(|entry| entry.starts_with(RESERVED))
    }

    /// The publication that tells of this row, if it needs one.
    pub(crate) fn notice(
        consumer: &str,
        row: &PendingDelivery,
        inherited_headers: &[String],
        now: SystemTime,
    ) -> Option<Publication> {
        let (cause, DeliveryState::Dead { reference }) = (&row.record.envelope, &row.state) else {
            return None;
        };
        if cause.name() == Self::NAME {
            return None;
        }
        let event = Self {
            consumer: consumer.to_owned(),
            reference: reference.clone(),
            error: row.history.last_error().unwrap_or_default().to_owned(),
            event_id: cause.id().to_string(),
            event_name: cause.name().to_owned(),
        };
        let envelope = Envelope {
            id: EventId::sequence(now).next()?,
            name: Self::NAME.into(),
            key: event.__key(),
            occurred_at: now,
            lineage: cause.child_context(inherited_headers),
        };
        let payload = Payload::json(serde_json::to_string(&event).ok()?);
        let key = IdempotencyKey::new(Self::NAME, None, reference, REPEAT_WINDOW);
        let records = vec![Record::unplaced(envelope, payload, now)];
        Some(Publication { records, due: None, idempotency_key: Some(key), debounce: None })
    }
}
