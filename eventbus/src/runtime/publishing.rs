//! From values to stored events.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use futures_util::future::BoxFuture;

use super::node::Node;
#[cfg(sql)]
use super::pending::Pending;
use super::telemetry::Sending;
#[cfg(sql)]
use crate::engine::sql::{SqlStore, connection::Connection};
use crate::vocabulary::envelope::{Envelope, EventId, Lineage, Text};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::event::Event;
use crate::vocabulary::limits::Limits;
use crate::vocabulary::record::{Claim, Due, Original, Payload, Publication, Record};
use crate::vocabulary::time;

/// A node, and what events that are published through this handle inherit.
#[derive(Clone)]
pub(crate) struct Publisher {
    pub node: Arc<Node>,
    pub lineage: Lineage,
    /// Set for a transactional handler.
    #[cfg(sql)]
    pub pending: Option<Arc<Pending>>,
}

pub(crate) type Storing<'a> = BoxFuture<'a, Result<Option<Original>>>;

/// Yields the IDs of the events, or of those that first had their idempotency key.
pub(crate) struct Publishing<'a> {
    node: &'a Node,
    name: &'a str,
    sending: Sending,
    own: Original,
    stored: Storing<'a>,
}

impl Future for Publishing<'_> {
    type Output = Result<Original>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { node, name, sending, own, stored } = &mut *self;
        let stored = ready!(sending.0.in_scope(|| stored.as_mut().poll(context)));
        Poll::Ready(Ok(stored.inspect_err(|error| sending.failed(error))?.unwrap_or_else(|| {
            node.telemetry.published(name, own.events);
            own.clone()
        })))
    }
}

/// An event without its envelope.
pub(crate) struct Draft {
    pub key: Option<Text>,
    pub payload: Payload,
}

/// One call to publish, with its options.
pub(crate) struct Request<'c> {
    pub name: &'c str,
    pub drafts: Result<Vec<Draft>>,
    pub lineage: Lineage,
    pub occurred_at: Option<SystemTime>,
    pub idempotency_key: Option<String>,
    pub due: Option<Due>,
    #[cfg(sql)]
    pub connection: Option<Connection<'c>>,
    #[cfg(not(sql))]
    pub connection: Option<&'c std::convert::Infallible>,
}

impl Publisher {
    pub fn new(node: Arc<Node>) -> Self {
        Self {
            node,
            lineage: Lineage::default(),
            #[cfg(sql)]
            pending: None,
        }
    }

    pub fn request<'c, E: Event>(&self, events: impl IntoIterator<Item = E>) -> Request<'c> {
        let mut bytes = 0;
        let mut draft = |event: E| {
            let key = event.__key();
            if !self.node.traits.durable {
                return Ok(Draft { key, payload: Payload::Value(Arc::new(event), E::probe()) });
            }
            let json = E::probe().encode_checked(&event);
            let json = json.map_err(|reason| Error::invalid_event(E::NAME, reason))?;
            self.limits().check_payload(E::NAME, &json)?;
            bytes += json.len();
            Limits::check_call(bytes)?;
            Ok(Draft { key, payload: Payload::json(json) })
        };
        let mut drafts = Vec::with_capacity(1);
        let drafted =
            events.into_iter().try_for_each(|event| draft(event).map(|it| drafts.push(it)));
        Request {
            name: E::NAME,
            drafts: drafted.map(|()| drafts),
            lineage: self.lineage.clone(),
            occurred_at: None,
            idempotency_key: None,
            due: None,
            connection: None,
        }
    }

    fn limits(&self) -> &Limits {
        &self.node.settings.tenancy.limits
    }

    /// Checks the request, and returns the work of storing it.
    pub fn publish<'a>(&'a self, mut request: Request<'a>) -> Result<Publishing<'a>> {
        let depth = self.node.handler_depth().unwrap_or(0).max(self.lineage.depth);
        self.node.check_open()?;
        // Memory drops its queues when it stops, so it takes no more than handlers need to finish.
        if !self.node.traits.durable && depth == 0 {
            self.node.check_not_stopping()?;
        }
        let sending = Sending::begin(request.name, &mut request.lineage);
        // An event that has to wait leaves the cascade that `settled` follows, or one that
        // schedules itself again would never let that return.
        let has_to_wait = request.due.is_some_and(|due| !due.time_left().is_zero());
        request.lineage.depth = if has_to_wait { 0 } else { depth };
        let (name, connection) = (request.name, request.connection.take());
        let publication = request.seal(self.limits(), self.node.settings.idempotency_window);
        let publication = publication.inspect_err(|error| sending.failed(error))?;
        #[cfg(feature = "testing")]
        let publication = self.node.rigged_publication(publication);
        sending.carries(&publication.records);
        let own = publication.as_original();
        let stored: Storing<'a> = match connection {
            #[cfg(sql)]
            Some(connection) => {
                Box::pin(async move { self.append_in(connection, &publication).await })
            }
            _ if own.events == 0 => Box::pin(std::future::ready(Ok(None))),
            _ => self.append(publication),
        };
        #[cfg(feature = "testing")]
        let stored = self.node.rigged_storing(stored);
        Ok(Publishing { node: &self.node, name, sending, own, stored })
    }

    fn append(&self, publication: Publication) -> Storing<'_> {
        #[cfg(sql)]
        if self.node.traits.durable {
            return Box::pin(self.append_to_sql(publication));
        }
        self.node.store.append(publication)
    }

    pub async fn cancel(&self, id: &EventId) -> Result<bool> {
        self.node.check_open()?;
        #[cfg(sql)]
        if self.open_transaction().is_some() {
            return Err(Error::Refused(
                "a transactional handler cancels in its transaction; call `cancel_in` with its connection".to_owned(),
            ));
        }
        if is_storable(id) { self.node.store.cancel(id).await } else { Ok(false) }
    }
}

#[cfg(sql)]
impl Publisher {
    fn open_transaction(&self) -> Option<&Pending> {
        self.pending.as_deref().filter(|pending| pending.is_open())
    }

    fn sql(&self) -> Result<&SqlStore> {
        self.node.store.sql().ok_or_else(|| {
            Error::Refused(
                "the memory engine cannot commit an event with a transaction; run the broker on the \
                 transaction's database, or call `publish` after committing"
                    .to_owned(),
            )
        })
    }

    async fn append_to_sql(&self, mut publication: Publication) -> Result<Option<Original>> {
        if let Some(pending) = self.open_transaction() {
            publication = match pending.hold(self.sql()?, publication).await? {
                Ok(original) => return Ok(original),
                Err(too_late) => too_late,
            };
        }
        let appended = self.node.store.append(publication).await;
        appended.inspect_err(|error| self.node.note_failed_publish(error))
    }

    async fn append_in(
        &self,
        connection: Connection<'_>,
        publication: &Publication,
    ) -> Result<Option<Original>> {
        let sql = self.sql()?;
        match self.open_transaction() {
            _ if publication.records.is_empty() => Ok(None),
            Some(pending) => Box::pin(pending.append_in(sql, connection, publication)).await,
            None => sql.append_in(connection, publication).await,
        }
    }

    pub async fn cancel_in(&self, mut connection: Connection<'_>, id: &EventId) -> Result<bool> {
        self.node.check_open()?;
        let sql = self.sql()?;
        if let Some(pending) = self.open_transaction() {
            pending.write_early(sql, connection.reborrow()).await?;
        }
        if is_storable(id) { sql.cancel_in(connection.reborrow(), id).await } else { Ok(false) }
    }
}

/// No event has an ID with NUL in it, and PostgreSQL would abort the transaction that asked.
fn is_storable(id: &EventId) -> bool {
    !id.as_str().contains('\0')
}

impl Request<'_> {
    /// Checks everything, so that no store is given what it would refuse.
    pub fn seal(
        self,
        limits: &Limits,
        idempotency_window: std::time::Duration,
    ) -> Result<Publication> {
        let Self { name, drafts, lineage, occurred_at, idempotency_key, due, .. } = self;
        let storable = |what: &str, at: SystemTime| {
            let reason = || format!("its {what} is not in the years 1 to 9999");
            time::storable(at).ok_or_else(|| Error::invalid_event(name, reason()))
        };
        let now = time::now();
        let occurred_at = occurred_at.map_or(Ok(now), |at| storable("occurrence time", at))?;
        if let Some(Due::At(at)) = due {
            storable("due time", at)?;
        }
        let claim = idempotency_key.map(|key| {
            if key.is_empty() {
                return Err(Error::invalid_event(name, "its idempotency key is empty"));
            }
            limits.check_field(name, "idempotency key", &key)?;
            Ok(Claim::new(name, lineage.tenant.as_deref(), &key, idempotency_window))
        });
        let drafts = drafts?;
        let mut records = Vec::with_capacity(drafts.len());
        for (Draft { key, payload }, id) in drafts.into_iter().zip(EventId::sequence(now)) {
            let (name, lineage) = (name.into(), lineage.clone());
            let envelope = Envelope { id, name, key, occurred_at, lineage };
            limits.check_envelope(&envelope)?;
            records.push(Record::unplaced(envelope, payload, now));
        }
        Ok(Publication { records, due, claim: claim.transpose()? })
    }
}
