//! The attributes and data of a CloudEvent, from either mode, before any of them is judged.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine as _, alphabet};
use rdkafka::message::{Headers, Message};
use serde_json::value::RawValue;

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
    /// `data` is what should have been base64 and is not.
    pub garbled: bool,
}

impl<'a> Attributes<'a> {
    pub fn of(message: &'a impl Message) -> Self {
        let mut found = Self::default();
        if let Some(headers) = message.headers() {
            for header in (0..headers.count()).filter_map(|at| try_header(headers, at)) {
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

    fn take_header(&mut self, (name, value): (&str, &'a [u8])) {
        let slot = match name.strip_prefix("ce_") {
            Some(attribute) => self.slot(attribute),
            None if name.eq_ignore_ascii_case("content-type") => Some(&mut self.content_type),
            None if name.starts_with("trace") => self.slot(name).filter(|slot| slot.is_none()),
            None => None,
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
            } else if let Some(slot) = self.slot(name) {
                *slot = Some(text());
            }
        }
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

/// rdkafka panics on a header whose name is not UTF-8, and offers no way to ask first.
fn try_header(headers: &impl Headers, at: usize) -> Option<(&str, &[u8])> {
    let read = std::panic::AssertUnwindSafe(|| headers.try_get(at));
    let header = std::panic::catch_unwind(read).ok()??;
    Some((header.key, header.value?))
}
