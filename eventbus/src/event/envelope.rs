//! What travels with every event besides its payload.

use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use smallstr::SmallString;
use uuid::{ContextV7, Timestamp, Uuid};

use super::headers::{ATTRIBUTE, Headers};

/// Text that takes no allocation up to the length of a UUID.
pub type Text = SmallString<[u8; 36]>;

/// An event's unique ID: a UUIDv7 if it was published here, and any text if it came from outside.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EventId(Text);

impl EventId {
    /// The ID as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Fresh IDs for the events of one call. They are consecutive, so the first one and a count
    /// are enough to remember them all.
    pub(crate) fn sequence(now: SystemTime) -> impl Iterator<Item = Self> {
        const ROOM_TO_COUNT: u128 = !(1 << 31);
        /// Keeps the IDs of one millisecond rising.
        static COUNTER: Mutex<ContextV7> = Mutex::new(ContextV7::new());
        let now = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        let now = Timestamp::from_unix(&*COUNTER.lock(), now.as_secs(), now.subsec_nanos());
        Self::counting_from(Uuid::new_v7(now).as_u128() & ROOM_TO_COUNT)
    }

    /// The first `count` IDs of the sequence that began with this one.
    pub(crate) fn and_following(&self, count: usize) -> Vec<Self> {
        match Uuid::try_parse(&self.0) {
            Ok(first) => Self::counting_from(first.as_u128()).take(count).collect(),
            Err(_) => vec![self.clone(); count.min(1)],
        }
    }

    /// When it was made, if it was made here.
    pub(crate) fn made_at(&self) -> Option<SystemTime> {
        let (seconds, nanos) = Uuid::try_parse(&self.0).ok()?.get_timestamp()?.to_unix();
        UNIX_EPOCH.checked_add(std::time::Duration::new(seconds, nanos))
    }

    fn counting_from(first: u128) -> impl Iterator<Item = Self> {
        (first..u128::MAX).map(|id| {
            Self(
                Uuid::from_u128(id).hyphenated().encode_lower(&mut Uuid::encode_buffer())[..]
                    .into(),
            )
        })
    }
}

impl From<&str> for EventId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl From<String> for EventId {
    fn from(id: String) -> Self {
        id.as_str().into()
    }
}

impl From<EventId> for String {
    fn from(id: EventId) -> Self {
        id.as_str().to_owned()
    }
}

impl AsRef<str> for EventId {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The facts about an event that are not its payload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub(crate) id: EventId,
    pub(crate) name: Text,
    pub(crate) key: Option<Text>,
    pub(crate) occurred_at: SystemTime,
    pub(crate) lineage: Lineage,
}

/// The part of an envelope that an event hands down to the events it causes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lineage {
    pub tenant: Option<Arc<str>>,
    /// `None` stands for the event's own ID.
    pub correlation_id: Option<Arc<str>>,
    pub causation_id: Option<Arc<str>>,
    pub trace: Option<Arc<TraceContext>>,
    /// How many handlers lie between an outside publisher and this event. It lets `settled` tell
    /// the cascade that it is following from newer traffic.
    pub depth: u32,
    pub headers: Headers,
}

/// W3C trace context, as the text of its two headers.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct TraceContext {
    pub parent: Box<str>,
    pub state: Option<Box<str>>,
}

impl Envelope {
    /// The event's unique ID, the same in every delivery of it.
    pub fn id(&self) -> &EventId {
        &self.id
    }

    /// The name it was published under, with its version: `device-record.retired.v1`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version at the end of the name, or 0 for an outside event whose name has none.
    pub fn version(&self) -> u32 {
        version_of(&self.name).unwrap_or(0)
    }

    /// The text of the field named by `#[event(key = …)]`.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// When the fact happened, to the microsecond. By default, when it was published.
    pub fn occurred_at(&self) -> SystemTime {
        self.occurred_at
    }

    /// The tenant that it belongs to.
    pub fn tenant(&self) -> Option<&str> {
        self.lineage.tenant.as_deref()
    }

    /// What it shares with all events of the same piece of work. By default, its own ID.
    pub fn correlation_id(&self) -> &str {
        self.lineage.correlation_id.as_deref().unwrap_or(self.id.as_str())
    }

    /// The ID of the event or request that caused it.
    pub fn causation_id(&self) -> Option<&str> {
        self.lineage.causation_id.as_deref()
    }

    /// The W3C `traceparent` of the span that published it.
    pub fn traceparent(&self) -> Option<&str> {
        Some(&self.lineage.trace.as_ref()?.parent)
    }

    /// The W3C `tracestate` that goes with [`Self::traceparent`].
    pub fn tracestate(&self) -> Option<&str> {
        self.lineage.trace.as_ref()?.state.as_deref()
    }

    /// The value of the header with exactly this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.lineage.headers.get(name)
    }

    /// Each header's name and value, in order of name.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lineage.headers.iter().filter(|(name, _)| !name.starts_with(ATTRIBUTE))
    }

    /// The CloudEvents `subject` that another producer gave it.
    pub fn subject(&self) -> Option<&str> {
        self.extension("subject")
    }

    /// A CloudEvents attribute from another producer that the envelope has no other method for,
    /// such as `dataschema` or an extension.
    pub fn extension(&self, name: &str) -> Option<&str> {
        self.header(&format!("{ATTRIBUTE}{name}"))
    }

    /// Adds or replaces a header, in an [`on_publish`](crate::Builder::on_publish) hook.
    pub fn set_header(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.lineage.headers.set(name.into(), value.into());
    }

    /// Sets the tenant, in an [`on_publish`](crate::Builder::on_publish) hook.
    pub fn set_tenant(&mut self, tenant: impl Into<String>) {
        self.lineage.tenant = Some(tenant.into().into());
    }

    /// Sets the correlation ID, in an [`on_publish`](crate::Builder::on_publish) hook.
    pub fn set_correlation_id(&mut self, id: impl Into<String>) {
        self.lineage.correlation_id = Some(id.into().into());
    }

    /// The lineage of an event that this one causes, with the headers that are `inherited`.
    pub(crate) fn child_context(&self, inherited: &[String]) -> Lineage {
        let own_id = Arc::<str>::from(self.id.as_str());
        Lineage {
            tenant: self.lineage.tenant.clone(),
            correlation_id: Some(self.lineage.correlation_id.clone().unwrap_or(own_id.clone())),
            causation_id: Some(own_id),
            trace: self.lineage.trace.clone(),
            depth: self.lineage.depth.saturating_add(1),
            headers: self.lineage.headers.only(inherited),
        }
    }

    /// Each field of free text, under the name that an error would give it.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [
            ("name", Some(self.name())),
            ("key", self.key()),
            ("tenant", self.tenant()),
            ("correlation ID", self.lineage.correlation_id.as_deref()),
            ("causation ID", self.causation_id()),
        ]
        .into_iter()
        .filter_map(|(field, text)| Some((field, text?)))
    }
}

pub(crate) fn version_of(name: &str) -> Option<u32> {
    name.rsplit_once(".v")?.1.parse().ok()
}

/// `order.paid` of `order.paid.v2`.
pub(crate) fn unversioned(name: &str) -> Option<&str> {
    let (unversioned, version) = name.rsplit_once(".v")?;
    (!version.is_empty() && version.bytes().all(|it| it.is_ascii_digit())).then_some(unversioned)
}

/// The rule that `#[event]` applies at compile time.
pub(crate) fn is_event_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    name.rsplit_once(".v").is_some_and(|(stem, version)| {
        stem.split('.').all(|segment| !segment.is_empty() && segment.bytes().all(allowed))
            && version.len() <= 9
            && version.parse::<u32>().is_ok_and(|number| number.to_string() == version)
    })
}
