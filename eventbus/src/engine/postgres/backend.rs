//! What PostgreSQL does in its own way.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;

use super::relay::Relay;
use super::waking::Waking;
use super::{CREATE_SCHEMA, Postgres};
use crate::engine::sql::codec;
use crate::engine::sql::connection::{Connection, only_row};
use crate::engine::sql::log::Outgoing;
use crate::engine::sql::session::Session;
use crate::engine::sql::{Backend, SqlStore, query};
use crate::engine::store::{Pulse, Store, Tenancy, Traits};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::record::{Original, Position, Record};

pub(super) const MIGRATIONS: &[&str] = &[concat!(
    include_str!("migrations/1_tables.sql"),
    include_str!("migrations/1_publishing.sql"),
    include_str!("migrations/1_relay.sql"),
)];

/// A commit that the server could still lose would let a node move on from state that is gone.
const DURABLE: &str = "case when current_setting('synchronous_commit') = 'off' \
    then set_config('synchronous_commit', 'local', true) end";

pub(super) struct PostgresBackend {
    application: PgPool,
    schema: String,
    migration_lock: i64,
    begin: String,
    waking: Option<Waking>,
    relay: Relay,
}

impl PostgresBackend {
    pub fn new(engine: &Postgres, tenancy: &Tenancy, settings: PgPoolOptions) -> Self {
        // The engine's tables swing between empty and huge faster than their statistics do, so
        // no plan is kept and none scans a table. JIT goes off because it would be triggered by
        // the cost that `enable_seqscan` adds. A bitmap scan would read the same dead rows each
        // time until a vacuum. A node that freezes loses its locks with its lease.
        let begin = format!(
            "begin isolation level read committed; select {DURABLE}, \
             set_config('plan_cache_mode', 'force_custom_plan', true), \
             set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true), \
             set_config('enable_bitmapscan', 'off', true), \
             set_config('idle_in_transaction_session_timeout', '{}', true)",
            tenancy.lease.as_millis().clamp(2000, 60_000)
        );
        Self {
            application: engine.pool.clone(),
            schema: engine.schema.clone(),
            migration_lock: engine.schema_hash().cast_signed(),
            begin,
            waking: engine.notifies.then(|| Waking::new(engine.channel(), settings)),
            relay: Relay::default(),
        }
    }
}

#[async_trait]
impl Backend for PostgresBackend {
    fn traits(&self) -> Traits {
        Traits { name: super::NAME, durable: true, idle_poll: Duration::from_secs(1) }
    }

    fn migrations(&self) -> &'static [&'static str] {
        MIGRATIONS
    }

    async fn begin_migration<'s>(&self, store: &'s SqlStore) -> Result<Session<'s>> {
        let mut session = store.begin().await?;
        session.script("set local idle_in_transaction_session_timeout = '1min'".to_owned()).await?;
        session.run(query!("statements/lock_migration").bind(self.migration_lock)).await?;
        // Even with `if not exists`, creating a schema takes a privilege that its owner may lack.
        if session.run(query!("statements/find_schema").bind(self.schema.as_str())).await? == 0 {
            session.script(store.dialect.script(CREATE_SCHEMA)).await?;
        }
        Ok(session)
    }

    async fn has_tables(&self, store: &SqlStore) -> Result<bool> {
        let tables = store.read_rows(query!("statements/find_tables").bind(self.schema.as_str()));
        Ok(!tables.await?.is_empty())
    }

    async fn configure(&self, store: &SqlStore) -> Result<()> {
        let mut server = only_row(store.read_rows(query!("statements/find_encoding")).await?)?;
        match server.text()? {
            "UTF8" | "SQL_ASCII" => Ok(()),
            other => Err(Error::setup(format!(
                "the database's encoding is {other}, which cannot hold every event; use UTF8"
            ))),
        }
    }

    async fn append(
        &self,
        store: &SqlStore,
        connection: Connection<'_>,
        outgoing: Outgoing<'_>,
    ) -> Result<Option<Original>> {
        let notifies = self.waking.as_ref().is_some_and(Waking::is_due);
        let append = match (outgoing.is_plain(), notifies) {
            (true, false) => query!("statements/append"),
            (true, true) => query!("statements/append_and_notify"),
            (false, _) => {
                outgoing.bind_options(query!("statements/append_with_options")).bind(notifies)
            }
        };
        let mut holder = connection.fetch(&store.dialect, outgoing.bind_events(append)).await?;
        let (Some(claim), Some(holder)) = (&outgoing.0.claim, holder.first_mut()) else {
            return Ok(None);
        };
        if holder.flag()? {
            return outgoing.original(holder);
        }
        // The key's holder committed after the caller's snapshot, so it takes another to see it.
        let unseen =
            || Error::Storage("could not serialize access to an idempotency key; retry".into());
        store.holder_of(claim).await?.map(Some).ok_or_else(unseen)
    }

    async fn poll(&self, store: &SqlStore) -> Result<Pulse> {
        self.relay.pass(store).await
    }

    async fn read(
        &self,
        store: &SqlStore,
        after: Position,
        through: Position,
    ) -> Result<Vec<Arc<Record>>> {
        let query = query!("statements/read_log").bind(after).bind(through);
        let decode = |mut row| codec::record(&mut row).map(|it| (it.clone(), it.weight()));
        Ok(store.quick_reader().await?.finish_with_events(query, decode).await?.0)
    }

    async fn announce(&self, session: &mut Session<'_>) -> Result<()> {
        if self.waking.is_some() {
            session.run(query!("statements/notify")).await?;
        }
        Ok(())
    }

    async fn listen(&self, store: &SqlStore) -> Result<()> {
        match &self.waking {
            Some(waking) => waking.listen(&self.application, store.wake()).await,
            None => std::future::pending().await,
        }
    }

    fn begin(&self) -> String {
        self.begin.clone()
    }

    fn begin_for_handler(&self, label: &str) -> String {
        format!(
            "begin; select {DURABLE}, set_config('application_name', 'eventbus {label}', true), \
             set_config('eventbus_outbox.lent', 'on', true)"
        )
    }

    async fn evict(&self, store: &SqlStore, label: &str) -> Result<()> {
        store.read_rows(query!("statements/evict").bind(label)).await.map(drop)
    }
}
