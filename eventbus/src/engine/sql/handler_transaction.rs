//! The transaction that a handler's writes share with their acknowledgement.
//!
//! An acknowledgement is a row keyed by lane and position. It is inserted before the handler
//! runs, so a repeated delivery finds it, or waits for a rival that is still committing. It is
//! deleted once a saved cursor makes it needless.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::SqlStore;
use super::connection::{Connection, Transaction, error_code};
use super::deliveries::{given_leases, given_places};
use super::session::{LOCK_PATIENCE, LockWait, Session, answered};
use super::statement::Query;
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::progress::{LaneId, Lease};
use crate::vocabulary::record::Position;

/// How long a handler may wait for a lock while its transaction holds those of earlier events.
/// Giving up prevents deadlocks that separate transactions would never have had.
pub(crate) const SHARED_LOCK_WAIT: Duration = Duration::from_millis(20);

pub(crate) type Place = (LaneId, Position);

tokio::task_local! {
    /// The address of the store in whose transaction this task's handler runs.
    static LENDER: usize;
}

/// A connection for one transaction. Dropping it before that has ended closes it.
pub(crate) struct HandlerSession<'s> {
    session: Session<'s>,
    label: String,
    abandoned: Arc<AtomicBool>,
}

impl Drop for HandlerSession<'_> {
    fn drop(&mut self) {
        self.abandoned.store(self.session.tainted, Relaxed);
    }
}

pub(crate) struct HandlerTransaction<'t> {
    store: &'t SqlStore,
    transaction: Transaction<'t>,
    tainted: &'t mut bool,
    steps: usize,
    /// Those that it has asked for, by the hash of their identity.
    receipts: BTreeMap<String, Place>,
}

impl SqlStore {
    pub async fn handler_session(
        &self,
        consumer: &str,
        workers: usize,
    ) -> Result<HandlerSession<'_>> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let label = format!("{} {}.", self.tenancy.node, SERIAL.fetch_add(1, Relaxed));
        let pool = self.pools.of_handlers(consumer, workers);
        let (mut session, abandoned) = (self.session(&pool, true).await?, Arc::default());
        session.pooled.connection().give_up_when(Arc::clone(&abandoned)).await?;
        Ok(HandlerSession { session, label, abandoned })
    }

    /// Runs a handler that has one of this store's transactions.
    pub fn lend_to<T>(&self, handler: impl Future<Output = T>) -> impl Future<Output = T> {
        LENDER.scope(std::ptr::from_ref(self).addr(), handler)
    }

    /// Refuses a write on another connection that would wait for the caller's own transaction.
    pub(super) fn check_may_write(&self) -> Result<()> {
        let own = std::ptr::from_ref(self).addr();
        if self.dialect.has_one_writer() && LENDER.try_get().is_ok_and(|lender| lender == own) {
            return Err(Error::Refused(
                "this handler holds SQLite's write lock, so the call would wait for it for ever; \
                 publish through the handler's own `Broker` parameter, and leave other changes \
                 to a handler that takes no connection"
                    .to_owned(),
            ));
        }
        Ok(())
    }
}

impl HandlerSession<'_> {
    /// `None` means that SQLite's write lock is taken; ask again.
    pub async fn begin(&mut self) -> Result<Option<HandlerTransaction<'_>>> {
        let Session { store, pooled, tainted, .. } = &mut self.session;
        *tainted = true;
        let begun =
            answered(pooled.connection().begin(store.backend.begin_for_handler(&self.label)));
        let begun = begun.await;
        if LockWait::new(LOCK_PATIENCE).goes_on(&begun).await {
            *tainted = false;
            return Ok(None);
        }
        Ok(Some(HandlerTransaction {
            store,
            transaction: begun?,
            tainted,
            steps: 0,
            receipts: BTreeMap::new(),
        }))
    }

    /// Ends a transaction that was dropped in mid-query. The server would otherwise run the query
    /// to its end, holding the locks that the next attempt needs.
    pub async fn abandon(self) {
        let (store, label) = (self.session.store, self.label.clone());
        drop(self);
        if let Err(error) = store.backend.evict(store, &label).await {
            tracing::debug!(%error, "could not end a cancelled handler's transaction");
        }
    }
}

impl HandlerTransaction<'_> {
    pub fn connection(&mut self) -> Connection<'_> {
        self.transaction.connection()
    }

    async fn run(&mut self, query: Query<'_>) -> Result<Vec<super::connection::Row>> {
        answered(self.transaction.connection().fetch(&self.store.dialect, query)).await
    }

    /// Acknowledges the events, and returns those that no earlier transaction had.
    pub async fn acknowledge(&mut self, places: Vec<Place>) -> Result<Vec<Place>> {
        let fresh = self.run(given_places(query!("statements/acknowledge"), places)).await?;
        fresh.into_iter().map(|mut row| Ok((row.int()?, row.int()?))).collect()
    }

    /// False if a handler has rolled the transaction back.
    pub async fn has_acknowledged(&mut self, (lane, position): Place) -> Result<bool> {
        let find = query!("statements/find_acknowledgement").bind(lane).bind(position);
        Ok(!self.run(find).await?.is_empty())
    }

    /// Whether [`Self::checkpoint`] is in use, which notices a rollback too.
    pub fn is_shared(&self) -> bool {
        self.steps > 0
    }

    /// Of events that may reach a consumer in several Kafka records, returns those that are in no
    /// other record which it has taken `within` this time. Equal identities make one event.
    pub async fn take_receipts(
        &mut self,
        events: Vec<(String, Place)>,
        within: Duration,
    ) -> Result<Vec<Place>> {
        // In the order of their hashes, so that rival transactions cannot deadlock.
        for (identity, place) in events {
            self.receipts.entry(format!("{:x}", Sha256::digest(identity))).or_insert(place);
        }
        let rows = self
            .receipts
            .iter()
            .map(|(it, (lane, at))| [it.clone().into(), (*lane).into(), (*at).into()]);
        let take = query!("statements/take_receipts").bind(within);
        let taken = self.run(take.given(&["identity", "lane", "position"], rows)).await?;
        taken.into_iter().map(|mut row| Ok((row.int()?, row.int()?))).collect()
    }

    /// Takes back the acknowledgements and receipts of events that were not handled after all.
    pub async fn retract(&mut self, places: Vec<Place>) -> Result<()> {
        let receipts = self.receipts.extract_if(.., |_, place| places.contains(place));
        let receipts: Vec<_> = receipts.map(|(identity, _)| identity).collect();
        self.run(query!("statements/return_receipts").given_list("returned", receipts)).await?;
        self.run(given_places(query!("statements/retract_acknowledgements"), places))
            .await
            .map(drop)
    }

    /// Keeps all writes so far, whatever the next handler does. It fails if the last handler left
    /// the transaction aborted, and that one can then still be undone.
    pub async fn checkpoint(&mut self) -> Result<()> {
        let statements = match self.steps {
            0 => "savepoint eventbus_step".to_owned(),
            1 if !self.store.dialect.has_one_writer() => format!(
                "release savepoint eventbus_step; set local lock_timeout = {}; savepoint eventbus_step",
                SHARED_LOCK_WAIT.as_millis()
            ),
            _ => "release savepoint eventbus_step; savepoint eventbus_step".to_owned(),
        };
        self.steps += 1;
        answered(self.connection().script(sqlx::AssertSqlSafe(statements))).await
    }

    /// Undoes all since the last checkpoint.
    pub async fn undo(&mut self) -> Result<()> {
        answered(self.connection().script("rollback to savepoint eventbus_step")).await
    }

    /// Commits if all the leases are still good, and says whether they were.
    pub async fn commit(mut self, leases: &[Lease]) -> Result<bool> {
        let fence = query!("statements/fence").bind(&*self.store.tenancy.node);
        if self.run(given_leases(fence, leases)).await?.len() < leases.len() {
            return self.rollback().await.map(|()| false);
        }
        // While a handler has SQLite's write lock, nothing else can renew the node's lease.
        if self.store.dialect.has_one_writer() {
            self.run(self.store.renewal(false)).await?;
        }
        self.transaction.commit().await?;
        *self.tainted = false;
        Ok(true)
    }

    pub async fn rollback(self) -> Result<()> {
        answered(self.transaction.rollback()).await?;
        *self.tainted = false;
        Ok(())
    }
}

/// Whether the database refused what the transaction held, as opposed to being out of reach.
pub(crate) fn is_rejection(error: &Error) -> bool {
    // SQLSTATE classes: connection, resources, operator intervention, system; and read-only.
    const POSTGRES_OUTAGES: [&str; 5] = ["08", "53", "57P", "58", "25006"];
    // Busy, locked, out of memory, read-only, I/O error, full.
    const SQLITE_OUTAGES: [i32; 6] = [5, 6, 7, 8, 10, 13];
    error_code(error).is_some_and(|code| match code.parse::<i32>() {
        Ok(number) if code.len() < 5 => !SQLITE_OUTAGES.contains(&(number & 0xff)),
        _ => !POSTGRES_OUTAGES.iter().any(|class| code.starts_with(class)),
    })
}
