//! One call to publish, from values to the records that a store takes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::hooks::Hooks;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::event::envelope::{Envelope, EventId, Lineage, Text, is_event_name};
use crate::event::headers::Headers;
use crate::event::limits::Limits;
use crate::event::record::{Due, IdempotencyKey, Payload, Publication, Record};
use crate::runtime::node::Node;
use crate::store::connection::Connection;
use crate::time;

/// An event without its envelope.
pub(super) struct Draft {
    pub key: Option<Text>,
    payload: Payload,
}

pub(super) struct Request<'a> {
    pub name: &'a str,
    pub drafts: Result<Vec<Draft>>,
    pub lineage: Lineage,
    /// Those of the call itself, which come on top of any that are inherited.
    pub headers: Headers,
    pub occurred_at: Option<SystemTime>,
    pub idempotency_key: Option<String>,
    pub due: Option<Due>,
    pub debounce: Option<String>,
    pub debounce_at_most: Option<Duration>,
    pub connection: Option<Box<dyn Connection + 'a>>,
}

impl Draft {
    pub fn typed<E: Event>(node: &Node, events: impl IntoIterator<Item = E>) -> Result<Vec<Self>> {
        let (mut drafts, mut bytes) = (Vec::with_capacity(1), 0);
        for event in events {
            let key = event.__key();
            let payload = if node.capabilities.durable {
                let json = E::probe().encode_checked(&event);
                let json = json.map_err(|reason| Error::invalid_event(E::NAME, reason))?;
                node.settings.node_config.limits.check_payload(E::NAME, &json)?;
                bytes += json.len();
                Limits::check_call(bytes)?;
                Payload::json(json)
            } else {
                Payload::Value(Arc::new(event), E::probe())
            };
            drafts.push(Self { key, payload });
        }
        Ok(drafts)
    }

    pub fn raw(node: &Node, name: &str, json: String) -> Result<Vec<Self>> {
        if !is_event_name(name) {
            let reason = "a name is dot-separated segments of ASCII letters, digits, `-` and `_` \
                          that end in a version, such as `order.paid.v1`";
            return Err(Error::invalid_event(&name.escape_debug().to_string(), reason));
        }
        node.settings.node_config.limits.check_payload(name, &json)?;
        serde_json::from_str::<serde_json::Value>(&json).map_err(|error| {
            Error::invalid_event(name, format!("its payload is not JSON: {error}"))
        })?;
        Ok(vec![Self { key: None, payload: Payload::json(json) }])
    }
}

impl Request<'_> {
    /// Runs the hooks and checks everything, so that no store is given what it would refuse.
    pub fn seal(self, node: &Node, hooks: &Hooks) -> Result<Publication> {
        let Self {
            name, drafts, mut lineage, headers, occurred_at, idempotency_key, mut due, ..
        } = self;
        let limits = &node.settings.node_config.limits;
        let storable = |what: &str, at: SystemTime| {
            let reason = || format!("its {what} is not in the years 1 to 9999");
            time::storable(at).ok_or_else(|| Error::invalid_event(name, reason()))
        };
        let now = time::now();
        let occurred_at = occurred_at.map_or(Ok(now), |at| storable("occurrence time", at))?;
        if let Some(Due::At(at)) = due {
            storable("due time", at)?;
        }
        for (name, value) in headers.iter() {
            lineage.headers.set(name.to_owned(), value.to_owned());
        }
        let drafts = drafts?;
        let mut records = Vec::with_capacity(drafts.len());
        for (Draft { key, payload }, id) in drafts.into_iter().zip(EventId::sequence(now)) {
            let lineage = lineage.clone();
            let mut envelope = Envelope { id, name: name.into(), key, occurred_at, lineage };
            for hook in &hooks.on_publish {
                hook(&mut envelope).map_err(|refusal| {
                    Error::invalid_event(
                        name,
                        format!("an `on_publish` hook refused it: {refusal}"),
                    )
                })?;
            }
            limits.check_envelope(&envelope)?;
            records.push(Record::unplaced(envelope, payload, now));
        }
        let scoped = |what: &str, key: String, window| {
            if key.is_empty() {
                return Err(Error::invalid_event(name, format!("its {what} is empty")));
            }
            limits.check_field(name, what, &key)?;
            // A hook may have set the tenant.
            let tenant = records.first().and_then(|first| first.envelope.tenant());
            Ok(IdempotencyKey::new(name, tenant, &key, window))
        };
        let window = node.settings.idempotency_window;
        let idempotency_key =
            idempotency_key.map(|key| scoped("idempotency key", key, window)).transpose()?;
        let debounce = match (self.debounce, self.debounce_at_most) {
            (None, None) => None,
            (None, Some(_)) => {
                return Err(Error::invalid_event(name, "`debounce_at_most` needs `debounce`"));
            }
            (Some(key), at_most) => {
                let delay = due.get_or_insert(Due::After(Duration::ZERO)).time_left();
                if at_most.is_some_and(|it| it < delay) {
                    return Err(Error::invalid_event(
                        name,
                        "`debounce_at_most` is shorter than the delay",
                    ));
                }
                let at_most = at_most.unwrap_or(delay.saturating_mul(10)).min(time::LONGEST_WAIT);
                Some(scoped("debounce key", key, at_most)?)
            }
        };
        Ok(Publication { idempotency_key, debounce, records, due })
    }
}
