//! The attributes and data of a CloudEvent, from either mode, before any of them is judged.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine as _, alphabet};
use rdkafka::message::{Headers, Message};
use serde_json::value::RawValue;

use super::RecordLocation;
use crate::event::headers::{ATTRIBUTE, is_reserved};
use crate::kafka::{ForeignEvent, bad_headers};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub(super) type Bytes<'a> = Option<Cow<'a, [u8]>>;

#[derive(Default)]
pub(super) struct Attributes<'a> {
    pub specversion: Bytes<'a>,
    pub id: Bytes<'a>,
    pub source: Bytes<'a>,
    pub name: Bytes<'a>,
    pub time: Bytes<'a>,
    pub content_type: Bytes<'a>,
    pub tenant: Bytes<'a>,
    pub correlation_id: Bytes<'a>,
    pub causation_id: Bytes<'a>,
    pub key: Bytes<'a>,
    pub traceparent: Bytes<'a>,
    pub tracestate: Bytes<'a>,
    pub logged: Bytes<'a>,
    pub depth: Bytes<'a>,
    pub data: Bytes<'a>,
    /// The record's headers that are no attributes.
    pub plain: Vec<(&'a str, &'a [u8])>,
    /// The attributes that have no field here.
    pub others: Vec<(Cow<'a, str>, Cow<'a, [u8]>)>,
    /// `data` is what should have been base64 and is not.
    pub garbled: bool,
}

impl<'a> Attributes<'a> {
    pub fn of(message: &'a impl Message, place: RecordLocation<'_>) -> Self {
        let mut found = Self::default();
        if let Some(headers) = message.headers() {
            let sound = (0..headers.count())
                .filter(|at| !place.bad_headers.contains(&(place.position, *at)));
            for header in sound.filter_map(|at| bad_headers::read(headers, place.position, at)) {
                found.take_header(header);
            }
        }
        let says_structured = found.content_type.as_deref().is_some_and(|it| {
            it.get(..23).is_some_and(|it| it.eq_ignore_ascii_case(b"application/cloudevents"))
        });
        // Tools that cannot set headers write structured mode without announcing it.
        if says_structured || found.name.is_none() {
            found.content_type = None;
            found.take_structured(message.payload().unwrap_or_default());
        } else {
            found.data = message.payload().map(Cow::Borrowed);
        }
        found
    }

    fn take_header(&mut self, (name, value): (&'a str, &'a [u8])) {
        if !is_reserved(name) {
            return self.plain.push((name, value));
        }
        let slot = match name.strip_prefix(ATTRIBUTE) {
            Some(attribute) => return self.set(attribute.into(), value.into()),
            None if name.eq_ignore_ascii_case("content-type") => Some(&mut self.content_type),
            None => self.slot(name).filter(|slot| slot.is_none()),
        };
        if let Some(slot) = slot {
            *slot = Some(Cow::Borrowed(value));
        }
    }

    fn take_structured(&mut self, json: &'a [u8]) {
        let members = serde_json::from_slice::<BTreeMap<String, Option<&RawValue>>>(json);
        let Ok(members) = members else {
            self.data = Some(json.into());
            return;
        };
        // Plenty of JSON that is no CloudEvent has a member called `type`.
        if !members.contains_key("specversion") {
            return;
        }
        for (name, json) in members.iter().filter_map(|(name, it)| Some((name, (*it)?.get()))) {
            // An extension may also be a number or a boolean.
            let text = || match serde_json::from_str::<String>(json) {
                Ok(text) => Cow::Owned(text.into_bytes()),
                Err(_) => Cow::Borrowed(json.as_bytes()),
            };
            if name == "data" {
                self.data = Some(json.as_bytes().into());
            } else if name == "data_base64" {
                let decoded = BASE64.decode(text());
                self.garbled = decoded.is_err();
                self.data = Some(decoded.map_or_else(|_| text(), Cow::Owned));
            } else {
                self.set(name.clone().into(), text());
            }
        }
    }

    fn set(&mut self, attribute: Cow<'a, str>, value: Cow<'a, [u8]>) {
        match self.slot(&attribute) {
            Some(slot) => *slot = Some(value),
            None => self.others.push((attribute, value)),
        }
    }

    /// Takes what a converter has made of the record.
    pub fn take_converted(&mut self, event: ForeignEvent, message: &impl Message) {
        let owned = |text: String| Cow::Owned(text.into_bytes());
        // The timestamp tells it from a record of an earlier topic of this name.
        let millis = message.timestamp().to_millis().unwrap_or(0);
        let place = || format!("{}/{}/{millis}", message.partition(), message.offset());
        self.specversion = Some(b"1.0".into());
        self.id = Some(owned(event.id.unwrap_or_else(place)));
        self.source = Some(owned(format!("kafka:{}", message.topic())));
        (self.name, self.data) = (Some(owned(event.name)), Some(event.json.into()));
        (self.key, self.tenant) = (event.key.map(owned), event.tenant.map(owned));
    }

    fn slot(&mut self, attribute: &str) -> Option<&mut Bytes<'a>> {
        Some(match attribute {
            "specversion" => &mut self.specversion,
            "id" => &mut self.id,
            "source" => &mut self.source,
            "type" => &mut self.name,
            "time" => &mut self.time,
            "datacontenttype" => &mut self.content_type,
            "tenantid" => &mut self.tenant,
            "correlationid" => &mut self.correlation_id,
            "causationid" => &mut self.causation_id,
            "partitionkey" => &mut self.key,
            "traceparent" => &mut self.traceparent,
            "tracestate" => &mut self.tracestate,
            "eventbuslog" => &mut self.logged,
            "eventbusdepth" => &mut self.depth,
            _ => return None,
        })
    }
}
