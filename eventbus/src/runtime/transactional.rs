//! Running handlers in the transaction that acknowledges their events.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;

use super::attempt::{Fault, Runner};
use super::call::Scope;
use super::definition::Definition;
use super::node::{Node, Settings};
use super::pending::Pending;
use super::troubles::Concern;
use crate::engine::sql::SqlStore;
use crate::engine::sql::handler_transaction::{
    HandlerTransaction, Place, SHARED_LOCK_WAIT, is_rejection,
};
use crate::policy::outcome::{Outcome, Rest};
use crate::policy::scheduler::{Entry, Job};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::failure::Failure;

/// Each event of a shared commit has a savepoint, and PostgreSQL slows down past 64 of those.
const EVENTS_PER_COMMIT: usize = 60;
/// A shared transaction takes on no further event once it is this old, since it holds locks.
const SHARING_TIME: Duration = Duration::from_millis(25);
/// SQLite has no queue for its write lock, so other writers get it only while it is left alone.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// How many events may share a commit, if they are not a batch anyway. Concurrent workers share
/// none, since locks that are held across events would make them deadlock.
pub(super) fn events_per_commit(node: &Node, definition: &Definition) -> Option<usize> {
    let one_at_a_time =
        definition.config.workers == 1 || node.store.sql()?.dialect.has_one_writer();
    let shares =
        definition.is_transactional() && definition.config.batch.is_none() && one_at_a_time;
    shares.then_some(EVENTS_PER_COMMIT)
}

fn place(entry: &Entry) -> Place {
    (entry.strand.lane, entry.position())
}

/// How the handlers of a transaction ended.
enum Ending {
    /// The first events are to be committed. The fault, if any, is the next one's, and is undone.
    Commit(usize, Option<Failure>),
    /// Nothing can be committed, and it is the fault of the first so many events together.
    Abort(usize, Fault),
}

impl Runner {
    /// An outage spends nothing: whatever was committed is found acknowledged the next time.
    /// Only the events that the filter has `kept` are acknowledged.
    pub(super) async fn run_in_transaction(&mut self, job: &Job, kept: &[&Entry]) -> Outcome {
        let node = self.node.clone();
        let Some(sql) = node.store.sql() else { return Outcome::handled(0) };
        match self.transact(sql, job, kept).await {
            Ok(outcome) => {
                node.troubles.clear(Concern::Store, &self.consumer.transactions);
                outcome
            }
            Err(error) => {
                node.troubles.report(Concern::Store, &self.consumer.transactions, &error);
                Outcome::handled(0)
            }
        }
    }

    async fn transact(&mut self, sql: &SqlStore, job: &Job, kept: &[&Entry]) -> Result<Outcome> {
        let entries = &job.entries[..];
        let Definition { id, config, .. } = &self.consumer.definition;
        let session = sql.handler_session(id, config.workers);
        let Ok(session) = self.node.unless_stopping(session).await else {
            return Ok(Outcome::handled(0));
        };
        let mut session = session?;
        let mut transaction = loop {
            if self.node.is_stopping() || !self.consumer.scheduler.lock().may_start(job) {
                return Ok(Outcome::handled(0));
            }
            if let Some(transaction) = session.begin().await? {
                break transaction;
            }
        };
        let begun = Instant::now();
        let fresh = self.acknowledge(&mut transaction, kept).await?;
        let is_fresh = |entry: &&Entry| fresh.binary_search(&place(entry)).is_ok();
        let ending = if entries.len() > 1 && self.consumer.definition.config.batch.is_none() {
            self.run_each(sql, &mut transaction, entries, is_fresh).await?
        } else {
            let fresh: Vec<_> = entries.iter().filter(is_fresh).collect();
            match self.step(sql, &mut transaction, &fresh).await? {
                Ok(_) => Ending::Commit(entries.len(), None),
                Err(fault) => Ending::Abort(entries.len(), fault),
            }
        };
        let outcome = match ending {
            Ending::Commit(handled, failure) => {
                let unhandled = entries[handled..].iter().filter(is_fresh).map(place).collect();
                let committed = async {
                    transaction.retract(unhandled).await?;
                    transaction.commit(&job.leases).await
                };
                self.judge_commit(entries, handled, failure, committed.await)?
            }
            Ending::Abort(suspects, Fault { failure, cancelled }) => {
                if cancelled {
                    drop(transaction);
                    session.abandon().await;
                    return Ok(Outcome {
                        handled: 0,
                        rest: self.blame(&entries[..suspects], &failure),
                    });
                }
                // A rollback that cannot reach the database shows that the handler met an outage.
                let _already_ended = rejected(transaction.rollback().await)?;
                Outcome { handled: 0, rest: self.blame(&entries[..suspects], &failure) }
            }
        };
        if sql.dialect.has_one_writer() {
            // The session keeps the node's other writers waiting too, or they would fill the gap.
            let pause = (begun.elapsed() / 4).min(LONGEST_PAUSE);
            if pause >= Duration::from_millis(1) {
                tokio::time::sleep(pause).await;
            }
        }
        Ok(outcome)
    }

    /// Returns, sorted, the places of the events that no earlier transaction has handled.
    async fn acknowledge(
        &self,
        transaction: &mut HandlerTransaction<'_>,
        entries: &[&Entry],
    ) -> Result<Vec<Place>> {
        let mut fresh =
            transaction.acknowledge(entries.iter().copied().map(place).collect()).await?;
        fresh.sort_unstable();
        // Kafka may have an event twice, as it does after a forwarder has sent it again.
        let from_kafka = entries.iter().filter(|entry| fresh.binary_search(&place(entry)).is_ok());
        let from_kafka: Vec<_> =
            from_kafka.filter_map(|it| Some((self.identity(it)?, place(it)))).collect();
        if !from_kafka.is_empty() {
            let doubted: HashSet<_> = from_kafka.iter().map(|(_, place)| *place).collect();
            let Settings { retention, idempotency_window, .. } = self.node.settings;
            let first =
                transaction.take_receipts(from_kafka, retention.max(idempotency_window)).await?;
            let first: HashSet<_> = first.into_iter().collect();
            fresh.retain(|place| !doubted.contains(place) || first.contains(place));
        }
        Ok(fresh)
    }

    /// What the copies of an event from Kafka have in common. It is part of the stored format.
    fn identity(&self, Entry { record, .. }: &Entry) -> Option<String> {
        let source = &record.origin.as_ref()?.source;
        let node = if self.consumer.definition.config.broadcast { self.node.id() } else { "" };
        Some(format!(
            "{}\0{node}\0{source}\0{}",
            self.consumer.assignment().key,
            record.envelope.id
        ))
    }

    fn judge_commit(
        &self,
        entries: &[Entry],
        handled: usize,
        failure: Option<Failure>,
        committed: Result<bool>,
    ) -> Result<Outcome> {
        Ok(match rejected(committed)? {
            Ok(true) => {
                let blame = |failure| self.blame(&entries[handled..=handled], &failure);
                Outcome { handled, rest: failure.map_or(Rest::Again, blame) }
            }
            Ok(false) => {
                self.node.ask_for_survey();
                Outcome::handled(0)
            }
            Err(_) if entries.len() > 1 && self.consumer.definition.config.batch.is_none() => {
                Outcome { handled: 0, rest: Rest::Narrow(1) }
            }
            Err(refusal) => Outcome { handled: 0, rest: self.blame(entries, &refusal) },
        })
    }

    /// Runs events one by one, each after a savepoint, until one fails or the time is up.
    async fn run_each(
        &mut self,
        sql: &SqlStore,
        transaction: &mut HandlerTransaction<'_>,
        entries: &[Entry],
        is_fresh: impl Fn(&&Entry) -> bool + Send + Sync,
    ) -> Result<Ending> {
        let begun = Instant::now();
        transaction.checkpoint().await?;
        // The tenant of the handlers that have run, once one has.
        let mut ran_for = None;
        for (at, entry) in entries.iter().enumerate() {
            if !is_fresh(&entry) {
                continue;
            }
            let tenant = entry.record.envelope.tenant();
            let must_end = begun.elapsed() > SHARING_TIME || self.node.is_stopping();
            // A handler may have set the transaction up for its tenant, as row security needs.
            if ran_for.is_some_and(|earlier| must_end || earlier != tenant) {
                return Ok(Ending::Commit(at, None));
            }
            let started = Instant::now();
            let fault = match self.step(sql, transaction, &[entry]).await? {
                Ok(claimed_key) => match rejected(transaction.checkpoint().await)? {
                    // Later handlers could not see who holds the key until it is committed.
                    Ok(()) if claimed_key => return Ok(Ending::Commit(at + 1, None)),
                    Ok(()) => {
                        ran_for = Some(tenant);
                        continue;
                    }
                    Err(refusal) => refusal.into(),
                },
                Err(fault) => fault,
            };
            if fault.cancelled {
                return Ok(Ending::Abort(at + 1, fault));
            }
            if rejected(transaction.undo().await)?.is_err() {
                // The handler ended the transaction itself, perhaps by committing it. Events that
                // have not run must not stay acknowledged.
                let unhandled = entries[at + 1..].iter().filter(&is_fresh).map(place).collect();
                let _aborted = rejected(transaction.retract(unhandled).await)?;
                return Ok(Ending::Abort(at + 1, fault));
            }
            // Only an event that shares its transaction has its waits for locks cut short.
            let locked_out = ran_for.is_some()
                && !sql.dialect.has_one_writer()
                && started.elapsed() >= SHARED_LOCK_WAIT;
            return Ok(Ending::Commit(at, (!locked_out).then_some(fault.failure)));
        }
        Ok(Ending::Commit(entries.len(), None))
    }

    /// Calls the handler, writes what it published, and says whether that took an idempotency key.
    async fn step(
        &mut self,
        sql: &SqlStore,
        transaction: &mut HandlerTransaction<'_>,
        entries: &[&Entry],
    ) -> Result<Result<bool, Fault>> {
        let connection = transaction.connection();
        let pending = Arc::new(Pending::new(&connection));
        let scope = Scope { connection: Some(connection), pending: Some(&pending) };
        let first = entries.first().map(|entry| place(entry));
        let answer = sql.lend_to(self.attempt(entries, scope)).await;
        let published = pending.close();
        if let Err(fault) = answer {
            return Ok(Err(fault));
        }
        // After a rollback, each later statement would succeed and commit by itself.
        if let Some(first) = first.filter(|_| !transaction.is_shared() || !published.is_empty()) {
            let ended =
                || Failure::from("the handler rolled back the transaction that it was lent");
            match rejected(transaction.has_acknowledged(first).await)? {
                Ok(true) => {}
                Ok(false) => return Ok(Err(ended().into())),
                Err(refusal) => return Ok(Err(refusal.into())),
            }
        }
        let written = rejected(published.write(sql, transaction.connection()).await)?;
        Ok(written.map(|()| published.took_a_key()).map_err(Fault::from))
    }
}

/// Tells the database's refusal, which is the handler's failure, from an outage, which is not.
fn rejected<T>(answer: Result<T>) -> Result<Result<T, Failure>> {
    match answer {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Storage(ref cause)) if answer.as_ref().is_err_and(is_rejection) => {
            Ok(Err(format!("the handler's transaction was refused: {cause}").into()))
        }
        Err(outage) => Err(outage),
    }
}
