//! What PostgreSQL does in its own way.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::PgPool;
use sqlx::postgres::PgPoolOptions;

use super::handlers::PostgresHandlers;
use super::relay::Relay;
use super::waking::Waking;
use super::{CREATE_SCHEMA, Postgres, quote};
use crate::error::{Error, Result};
use crate::event::record::{Position, PublishedIds, Record};
use crate::store::connection::Connection;
use crate::store::errors::ANSWER_TIMEOUT;
use crate::store::row::only_row;
use crate::store::sql::codec;
use crate::store::sql::handlers::Handlers;
use crate::store::sql::log::Outgoing;
use crate::store::sql::session::Session;
use crate::store::sql::{Backend, SqlStore, query};
use crate::store::transactions::Transactions as _;
use crate::store::{Capabilities, NodeConfig, PollResult, Store};

pub(super) const MIGRATIONS: &[&str] = &[
    concat!(
        include_str!("migrations/1_tables.sql"),
        include_str!("migrations/1_publishing.sql"),
        include_str!("migrations/1_relay.sql"),
    ),
    concat!(
        include_str!("migrations/2_tables.sql"),
        include_str!("migrations/2_handlers.sql"),
        include_str!("migrations/2_publishing.sql"),
        include_str!("migrations/2_relay.sql"),
    ),
];

/// A commit that the server could still lose would let a node move on from state that is gone.
const DURABLE: &str = "case when current_setting('synchronous_commit') = 'off' \
    then set_config('synchronous_commit', 'local', true) end";

/// The function `read_log` takes one round trip, but copies its rows before it sends any. From this
/// many events on, that costs more than a transaction with the same settings for the planner.
const LONG_STRETCH: Position = 1024;

pub(super) struct PostgresBackend {
    application: PgPool,
    schema: String,
    migration_lock: i64,
    begin: String,
    waking: Option<Waking>,
    relay: Relay,
    handlers: PostgresHandlers,
}

impl PostgresBackend {
    pub fn new(engine: &Postgres, node_config: &NodeConfig, settings: PgPoolOptions) -> Self {
        // The engine's tables swing between empty and huge faster than their statistics do, so
        // no plan is kept and none scans a table. JIT goes off because it would be triggered by
        // the cost that `enable_seqscan` adds. A bitmap scan would read the same dead rows each
        // time until a vacuum. A node that freezes loses its locks with its lease. The
        // application's `statement_timeout` is not made for steps that move megabytes.
        let begin = format!(
            "begin isolation level read committed; select {DURABLE}, \
             set_config('plan_cache_mode', 'force_custom_plan', true), \
             set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true), \
             set_config('enable_bitmapscan', 'off', true), \
             set_config('statement_timeout', '{}', true), \
             set_config('idle_in_transaction_session_timeout', '{}', true)",
            ANSWER_TIMEOUT.as_millis(),
            node_config.lease.as_millis().clamp(2000, 60_000)
        );
        Self {
            application: engine.pool.clone(),
            schema: engine.schema.clone(),
            migration_lock: engine.schema_hash().cast_signed(),
            begin,
            waking: engine.notifies.then(|| Waking::new(engine.channel(), settings)),
            relay: Relay::default(),
            handlers: PostgresHandlers { schema: quote(&engine.schema) },
        }
    }
}

#[async_trait]
impl Backend for PostgresBackend {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            name: super::NAME,
            durable: true,
            one_writer: false,
            idle_poll: Duration::from_secs(1),
        }
    }

    fn migrations(&self) -> &'static [&'static str] {
        MIGRATIONS
    }

    async fn begin_migration<'s>(&self, store: &'s SqlStore) -> Result<Session<'s>> {
        let mut session = store.begin().await?;
        session.script("set local idle_in_transaction_session_timeout = '1min'".to_owned()).await?;
        session.run(query!("statements/lock_migration").bind(self.migration_lock)).await?;
        // Whoever queues behind a lock that the migration waits for is held up no longer than this.
        session.script("set local lock_timeout = '200ms'".to_owned()).await?;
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

    async fn check_settings(&self, _: &SqlStore) -> Result<()> {
        // A connection of the application's pool cannot keep another one out.
        Ok(())
    }

    async fn configure(&self, store: &SqlStore) -> Result<()> {
        let server = only_row(store.read_rows(query!("statements/find_encoding")).await?)?;
        match server.value()? {
            "UTF8" | "SQL_ASCII" => Ok(()),
            other => Err(Error::setup(format!(
                "the database's encoding is {other}, which cannot hold every event; use UTF8"
            ))),
        }
    }

    async fn check_writable(&self, store: &SqlStore) -> Result<()> {
        const IS_READ_ONLY: &str = "select current_setting('transaction_read_only') = 'on'";
        let mut own = store.session(&store.pools.engine, false).await?;
        let mut read_only: bool =
            only_row(own.fetch_script(IS_READ_ONLY.to_owned()).await?)?.value()?;
        drop(own);
        if let Some(mut idle) = store.pools.application.try_acquire()
            && let Ok(rows) = idle.script(IS_READ_ONLY).await
            && only_row(rows)?.value()?
        {
            idle.close_on_drop();
            read_only = true;
        }
        if !read_only {
            return Ok(());
        }
        store.pools.close_read_only();
        Err(Error::Storage(
            "its connections led to a read-only server, as after a failover, and were closed; if \
             this lasts, point the pool at the primary"
                .into(),
        ))
    }

    async fn append(
        &self,
        store: &SqlStore,
        connection: &mut dyn Connection,
        outgoing: Outgoing<'_>,
    ) -> Result<Option<PublishedIds>> {
        let notifies = self.waking.as_ref().is_some_and(Waking::is_due);
        let append = || {
            outgoing.bind_events(match outgoing.is_plain() {
                true if !notifies && outgoing.0.records.len() == 1 => query!("statements/append"),
                true => query!("statements/append_and_notify").bind(notifies),
                false if outgoing.0.debounce.is_some() => outgoing
                    .bind_debounce(outgoing.bind_options(query!("statements/append_debounced")))
                    .bind(notifies),
                false => {
                    outgoing.bind_options(query!("statements/append_with_options")).bind(notifies)
                }
            })
        };
        let holder = store.answers_here(connection, append).await?;
        let (Some(idempotency_key), Some(holder)) = (&outgoing.0.idempotency_key, holder.first())
        else {
            return Ok(None);
        };
        if !holder.is_empty() {
            return outgoing.original(holder);
        }
        // The key's holder committed after the caller's snapshot, so it takes another to see it.
        let unseen =
            || Error::Storage("could not serialize access to an idempotency key; retry".into());
        store.holder_of(idempotency_key).await?.map(Some).ok_or_else(unseen)
    }

    async fn poll(&self, store: &SqlStore) -> Result<PollResult> {
        self.relay.pass(store).await
    }

    async fn read(
        &self,
        store: &SqlStore,
        after: Position,
        through: Position,
    ) -> Result<Vec<Arc<Record>>> {
        let (session, query) = if through - after < LONG_STRETCH {
            (store.quick_reader().await?, query!("statements/read_log"))
        } else {
            (store.reader().await?, query!("statements/stream_log"))
        };
        let query = query.bind(after).bind(through);
        Ok(session.finish_with_events(query, codec::weighed_record).await?.0)
    }

    fn announcement(&self) -> Option<&'static str> {
        self.waking.as_ref().map(|_| include_str!("statements/notify.sql"))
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

    fn handlers(&self) -> &dyn Handlers {
        &self.handlers
    }
}
