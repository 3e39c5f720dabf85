//! Making events of records that are no CloudEvents.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::error::BoxError;

pub(super) type Converter =
    Arc<dyn Fn(&KafkaRecord<'_>) -> Result<Option<ForeignEvent>, BoxError> + Send + Sync>;

/// By topic, without its prefix.
#[derive(Clone, Default)]
pub(crate) struct Converters(pub(super) BTreeMap<String, Converter>);

impl fmt::Debug for Converters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// A record, as [`Kafka::convert`](crate::Kafka::convert) shows it. It is no tombstone.
pub struct KafkaRecord<'a> {
    pub(super) key: Option<&'a [u8]>,
    pub(super) value: &'a [u8],
    pub(super) headers: &'a [(&'a str, &'a [u8])],
}

impl<'a> KafkaRecord<'a> {
    /// Its key.
    pub fn key(&self) -> Option<&'a [u8]> {
        self.key
    }

    /// Its value.
    pub fn value(&self) -> &'a [u8] {
        self.value
    }

    /// The last header of this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.headers.iter().rfind(|(own, _)| *own == name)?.1).ok()
    }
}

impl fmt::Debug for KafkaRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaRecord").field("bytes", &self.value.len()).finish_non_exhaustive()
    }
}

/// The event that a record stands for. It keeps the record's headers and timestamp. Its source is
/// `kafka:` and the topic.
#[must_use]
pub struct ForeignEvent {
    pub(super) name: String,
    pub(super) json: Vec<u8>,
    pub(super) id: Option<String>,
    pub(super) key: Option<String>,
    pub(super) tenant: Option<String>,
}

impl ForeignEvent {
    /// An event with this name and payload.
    pub fn new(name: impl Into<String>, json: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), json: json.into(), id: None, key: None, tenant: None }
    }

    /// What tells it from other events, and from its own copies. Default: the record's place.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Default: the record's key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// The tenant that it belongs to.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }
}

impl fmt::Debug for ForeignEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForeignEvent").field("name", &self.name).finish_non_exhaustive()
    }
}
