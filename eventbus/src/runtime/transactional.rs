//! Running a handler in the transaction that acknowledges its events.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_128;

use super::outgoing::Outgoing;
use super::runner::{Ending, Lent, Runner};
use crate::consumer::failure::Failure;
use crate::consumer::saga::Target;
use crate::error::{Error, Result};
use crate::event::AnyValue;
use crate::event::envelope::Text;
use crate::health::Component;
use crate::scheduler::dispatch::{Entry, Job};
use crate::scheduler::outcome::Outcome;
use crate::store::Store;
use crate::store::errors::{ErrorKind, answered};
use crate::store::sagas::{Changes, Found, Lookup, StepNeeds};
use crate::store::transactions::{
    BrokenTransaction, DeliveryKey, HandlerTransaction, Lender, Receipt, ReceiptRequest,
    TransactionState,
};

/// How often one attempt is made again because it conflicts with other transactions.
const MOST_CONFLICTS: u32 = 20;
/// The longest wait after a conflict grows by this much with each.
const WAIT_PER_CONFLICT: Duration = Duration::from_millis(5);

const LOOK_AT_OTHER_LANES_EVERY: Duration = Duration::from_secs(2);

const CLASH: &str = "another record had this source and ID, and other data; if both are events, \
                     publish this one again under an ID of its own, and then discard it";

/// What a transaction has to handle, or why it must not.
type Fresh<'e> = Result<Vec<&'e Entry>, Failure>;

fn key_of(entry: &Entry) -> DeliveryKey {
    (entry.group.lane, entry.position())
}

/// What a saga's handler is lent in place of a connection.
pub(crate) struct OpenStep {
    pub key: Text,
    pub found: Found,
    /// Left by the handler, and written once the layers have agreed.
    pub changes: Option<Changes>,
}

/// Why a transaction did not commit, or is not known to have.
enum Aborted {
    LeaseLost,
    /// It conflicted with another transaction, so running it again may succeed.
    Conflict(Failure),
    Failed(Failure),
    /// The handler was dropped, perhaps in the middle of a query.
    Cancelled(Failure),
    /// The connection broke, which may or may not be an outage.
    Broken(Error),
}

impl Aborted {
    fn by_handler(store: &dyn Store, lender: Option<&dyn Lender>, failure: Failure) -> Self {
        let kind = failure.source().and_then(|source| {
            store
                .classify(source)
                .or_else(|| store.classify(&lender?.explain(source, store.capabilities().name)?))
        });
        match kind {
            Some(ErrorKind::Conflict) => Self::Conflict(failure),
            _ => Self::Failed(failure),
        }
    }

    fn by_store(store: &dyn Store, error: Error) -> Self {
        let refusal = || format!("the handler's transaction was refused: {}", error.cause()).into();
        match store.classify(&error) {
            Some(ErrorKind::Conflict) => Self::Conflict(refusal()),
            Some(kind) if kind.is_rejection() => Self::Failed(refusal()),
            _ => Self::Broken(error),
        }
    }

    fn unless_open(state: TransactionState) -> Result<(), Self> {
        match state {
            TransactionState::Open => Ok(()),
            TransactionState::LeaseLost => Err(Self::LeaseLost),
            TransactionState::RolledBack => {
                Err(Self::Failed("the handler rolled back the transaction that it was lent".into()))
            }
        }
    }
}

impl Runner {
    /// An outage spends nothing: whatever was committed is found acknowledged the next time.
    /// Only the events that the filter has `kept` are acknowledged.
    pub(super) async fn run_in_transaction(&mut self, job: &Job, kept: &[&Entry]) -> Outcome {
        let node = self.node.clone();
        match self.transact(&*node.store, job, kept).await {
            Ok(outcome) => {
                node.health().clear(Component::Store, &self.consumer.transactions);
                outcome
            }
            Err(error) => {
                node.health().report(Component::Store, &self.consumer.transactions, &error);
                Outcome::Again
            }
        }
    }

    fn lender(&self) -> Option<&dyn Lender> {
        self.node.settings.lender_of(self.consumer.definition.transaction()?)
    }

    /// An error means an outage, or that the handler has not been called.
    async fn transact(&mut self, store: &dyn Store, job: &Job, kept: &[&Entry]) -> Result<Outcome> {
        let connecting = store.handler_transaction(&self.consumer.definition.id, self.lender());
        let Ok(transaction) = self.node.shutdown.unless_stopping(connecting).await else {
            return Ok(Outcome::Again);
        };
        let mut transaction = transaction?;
        let fresh = match self.begin(&mut *transaction, job, kept).await {
            Ok(Some(fresh)) => fresh,
            Err(error) if store.classify(&error) != Some(ErrorKind::Conflict) => return Err(error),
            _ => return Ok(Outcome::Again),
        };
        let fresh = match fresh {
            Ok(fresh) => fresh,
            Err(failure) => {
                transaction.rollback().await?;
                return Ok(self.classify_failure(&job.entries, &failure));
            }
        };
        let first = key_of(fresh.first().unwrap_or(&kept[0]));
        let aborted = match self.call_and_commit(store, &mut *transaction, job, &fresh, first).await
        {
            Ok(()) => {
                transaction.release().await;
                return Ok(Outcome::Handled);
            }
            Err(Aborted::Cancelled(failure)) => {
                transaction.abandon().await;
                return Ok(self.classify_failure(&job.entries, &failure));
            }
            Err(Aborted::Broken(error)) => {
                return Ok(self.classify_break(
                    job,
                    transaction.examine(first).await?,
                    &error,
                    None,
                ));
            }
            Err(aborted) => aborted,
        };
        if let Err(error) = transaction.rollback().await {
            let failure = if let Aborted::Failed(it) = aborted { Some(it) } else { None };
            return Ok(self.classify_break(
                job,
                transaction.examine(first).await?,
                &error,
                failure,
            ));
        }
        transaction.release().await;
        Ok(match aborted {
            Aborted::Conflict(_) if job.reruns() < MOST_CONFLICTS => {
                let longest = WAIT_PER_CONFLICT * job.reruns();
                tokio::time::sleep(longest.mul_f64(fastrand::f64())).await;
                Outcome::Rerun
            }
            Aborted::Conflict(failure) | Aborted::Failed(failure) => {
                self.classify_failure(&job.entries, &failure)
            }
            _ => {
                self.node.poller.ask_for_snapshot();
                Outcome::Again
            }
        })
    }

    /// Returns the events that no earlier transaction has handled, unless the job may not start.
    async fn begin<'e>(
        &self,
        transaction: &mut dyn HandlerTransaction,
        job: &Job,
        entries: &[&'e Entry],
    ) -> Result<Option<Fresh<'e>>> {
        let keys: Vec<_> = entries.iter().copied().map(key_of).collect();
        let fresh: HashSet<_> = loop {
            if self.node.shutdown.is_stopping() || !self.consumer.scheduler.lock().may_start(job) {
                return Ok(None);
            }
            let isolation = self.consumer.definition.config.isolation;
            if let Some(fresh) = transaction.begin(isolation, &keys).await? {
                break fresh.into_iter().collect();
            }
        };
        let mut fresh: Vec<_> =
            entries.iter().copied().filter(|entry| fresh.contains(&key_of(entry))).collect();
        // A source may have an event twice, as it does after a forwarder has sent it again.
        let external: Vec<_> = fresh.iter().filter_map(|it| self.receipt_request(it)).collect();
        if !external.is_empty() {
            let within = self.node.retention.get().max(self.node.settings.idempotency_window);
            let receipts = transaction.take_receipts(&external, within).await?;
            if receipts.contains(&Receipt::Clash) {
                return Ok(Some(Err(Failure::permanent(CLASH))));
            }
            let copies = external.iter().zip(receipts).filter(|(_, it)| *it == Receipt::Copy);
            let copies: HashSet<_> = copies.map(|(it, _)| it.key).collect();
            fresh.retain(|entry| !copies.contains(&key_of(entry)));
        }
        Ok(Some(Ok(fresh)))
    }

    /// For an event from another source. Its identity and digest are part of the stored format.
    fn receipt_request(&self, entry: &Entry) -> Option<ReceiptRequest> {
        let record = &entry.record;
        let (source, id) = (&record.origin.as_ref()?.source, &record.envelope.id);
        let consumer = self.consumer.assignment().key;
        let node = if self.consumer.definition.config.broadcast { self.node.id() } else { "" };
        let content = [record.envelope.name(), &record.json().ok()?].join("\0");
        Some(ReceiptRequest {
            key: key_of(entry),
            identity: format!("{consumer}\0{node}\0{source}\0{id}"),
            digest: format!("{:x}", xxh3_128(content.as_bytes())),
        })
    }

    /// Calls the handler, writes what it published, and commits.
    async fn call_and_commit(
        &mut self,
        store: &dyn Store,
        transaction: &mut dyn HandlerTransaction,
        job: &Job,
        entries: &[&Entry],
        first: DeliveryKey,
    ) -> Result<(), Aborted> {
        let by_store = |error| Aborted::by_store(store, error);
        if entries.is_empty() {
            job.spare();
            return Aborted::unless_open(
                transaction.commit(first, &job.leases).await.map_err(by_store)?,
            );
        }
        let connection = transaction.connection().map_err(by_store)?.id();
        let outgoing = Arc::new(Outgoing::new(connection, transaction.label()));
        let outcome = async {
            let mut step = self.open_step(store, transaction, entries[0]).await?;
            let connection: &mut AnyValue = match &mut step {
                Some(step) => step,
                None => transaction.for_handler().map_err(by_store)?,
            };
            let lent = Lent { connection, outgoing: outgoing.clone() };
            let Ending { result, cancelled, .. } = self.attempt(entries, Some(lent)).await;
            if cancelled {
                // Half of a handler's work must not commit, whatever the layer has answered.
                let dropped = || "a layer dropped the handler before it had returned".into();
                return Err(Aborted::Cancelled(result.err().unwrap_or_else(dropped)));
            }
            result.map_err(|failure| Aborted::by_handler(store, self.lender(), failure))?;
            if let Some(OpenStep { key, changes: Some(changes), .. }) = step {
                let lookup = self.lookup(&key, entries[0]);
                transaction.change_instances(lookup, changes).await.map_err(by_store)?;
            }
            let buffer = outgoing.close();
            if !buffer.is_empty() {
                // After a rollback, each later statement would succeed and commit by itself.
                Aborted::unless_open(transaction.take_back(first).await.map_err(by_store)?)?;
                let writing = buffer.write(store, transaction.connection().map_err(by_store)?);
                if !answered(writing).await.map_err(by_store)? {
                    return Err(Aborted::Conflict("a rival took its idempotency key first".into()));
                }
            }
            Aborted::unless_open(transaction.commit(first, &job.leases).await.map_err(by_store)?)
        };
        outcome.await.inspect_err(|_| outgoing.fail())
    }

    fn lookup<'a>(&self, key: &'a str, entry: &'a Entry) -> Lookup<'a> {
        Lookup { saga: self.consumer.assignment().key, key, tenant: entry.record.envelope.tenant() }
    }

    /// Reads the event's instance, if the consumer is a saga.
    async fn open_step(
        &self,
        store: &dyn Store,
        transaction: &mut dyn HandlerTransaction,
        entry @ Entry { record, history, group, .. }: &Entry,
    ) -> Result<Option<OpenStep>, Aborted> {
        let Some(saga) = &self.consumer.definition.saga else { return Ok(None) };
        let Target { key, reads_early_events } =
            saga.target_of(record).map_err(|it| Aborted::Failed(Failure::permanent(it)))?;
        let limits = &self.node.settings.node_config.limits;
        limits
            .check_field(record.envelope.name(), "key", &key)
            .map_err(|it| Aborted::Failed(Failure::permanent(it)))?;
        let needs = StepNeeds {
            group: *group,
            early_events: reads_early_events,
            // A source's partitions spread an instance over lanes.
            other_lanes: record.origin.is_some(),
            has_failed: !history.errors.is_empty(),
        };
        let found = transaction.open_instances(self.lookup(&key, entry), needs).await;
        let found = found.map_err(|error| Aborted::by_store(store, error))?;
        if found.failed_elsewhere {
            return Err(Aborted::Failed(Failure::snooze(LOOK_AT_OTHER_LANES_EVERY)));
        }
        Ok(Some(OpenStep { key, found, changes: None }))
    }

    /// A connection that broke with no outage spends an attempt. Otherwise a handler that always
    /// outlasts a timeout of the server would run for ever.
    fn classify_break(
        &self,
        job: &Job,
        BrokenTransaction { committed, lasted, timeout }: BrokenTransaction,
        error: &Error,
        failure: Option<Failure>,
    ) -> Outcome {
        if committed {
            // The next delivery finds the acknowledgements.
            return Outcome::Again;
        }
        let mut message = format!("the handler's transaction broke off: {}", error.cause());
        if let Some(timeout) = timeout {
            message += &format!("; it had lasted {lasted:.1?}, and the server has {timeout}");
        }
        if let Some(failure) = failure {
            message += &format!("; the handler's error: {}", failure.message);
        }
        self.classify_failure(&job.entries, &message.into())
    }
}
