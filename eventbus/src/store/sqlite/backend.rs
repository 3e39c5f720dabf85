//! What SQLite does in its own way.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::handlers::SqliteHandlers;
use super::settings;
use crate::error::{Error, Result};
use crate::event::record::{Position, PublishedIds, Record};
use crate::store::connection::Connection;
use crate::store::row::only_row;
use crate::store::sql::handlers::Handlers;
use crate::store::sql::log::{Outgoing, find_key};
use crate::store::sql::session::Session;
use crate::store::sql::{Backend, SqlStore, query};
use crate::store::{Capabilities, PollResult, STEP_BYTES};

pub(super) const MIGRATIONS: &[&str] =
    &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];

/// A deferred transaction that comes to write fails at once, whatever the busy timeout.
pub(super) const BEGIN: &str = "begin immediate";

const RELEASE_STEP: usize = 1000;

pub(super) struct SqliteBackend;

#[async_trait]
impl Backend for SqliteBackend {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            name: super::NAME,
            durable: true,
            one_writer: true,
            idle_poll: Duration::from_millis(250),
        }
    }

    fn migrations(&self) -> &'static [&'static str] {
        MIGRATIONS
    }

    async fn begin_migration<'s>(&self, store: &'s SqlStore) -> Result<Session<'s>> {
        store.begin().await
    }

    async fn has_tables(&self, store: &SqlStore) -> Result<bool> {
        Ok(!store.read_rows(query!("statements/find_tables")).await?.is_empty())
    }

    async fn check_settings(&self, store: &SqlStore) -> Result<()> {
        settings::check_version(store).await?;
        settings::use_wal(store).await
    }

    async fn configure(&self, store: &SqlStore) -> Result<()> {
        let file = only_row(store.read_rows(query!("statements/find_file")).await?)?;
        if !file.value::<&str>()?.is_empty() {
            return Ok(());
        }
        let mut pooled = store.pools.application.acquire().await?;
        if store.answers(pooled.connection(), query!("statements/find_tables")).await?.is_empty() {
            return Err(Error::setup(
                "each connection of this pool has a private in-memory database; use a file, the URL \
                 `sqlite::memory:`, or the `Memory` engine",
            ));
        }
        Ok(())
    }

    async fn check_writable(&self, _: &SqlStore) -> Result<()> {
        // A file has no replica that a connection could lead to.
        Ok(())
    }

    async fn append(
        &self,
        store: &SqlStore,
        connection: &mut dyn Connection,
        outgoing: Outgoing<'_>,
    ) -> Result<Option<PublishedIds>> {
        let append = || {
            outgoing.bind_events(match outgoing.is_plain() {
                true => query!("statements/append"),
                false => outgoing
                    .bind_debounce(outgoing.bind_options(query!("statements/append_with_options"))),
            })
        };
        let Some(idempotency_key) = &outgoing.0.idempotency_key else {
            return store.answers_here(connection, append).await.map(|_| None);
        };
        // The key that kept the events out may expire before its holder has been looked up.
        while store.answers_here(connection, append).await?.is_empty() {
            let holder = store.answers(connection, find_key(idempotency_key)).await?;
            if let Some(holder) = holder.first() {
                return outgoing.original(holder);
            }
        }
        Ok(None)
    }

    async fn poll(&self, store: &SqlStore) -> Result<PollResult> {
        let polled = read_poll_result(store).await?;
        if polled.next_delayed != Some(Duration::ZERO) {
            return Ok(polled);
        }
        let mut session = store.begin().await?;
        let released = query!("statements/release_due").bind(RELEASE_STEP).bind(STEP_BYTES);
        let released = session.fetch(released).await?;
        let ids = released.iter().map(|row| row.value()).collect::<Result<Vec<String>>>()?;
        session.run(query!("../sql/statements/delete_delayed").given_list("wanted", ids)).await?;
        session.commit().await?;
        let polled = read_poll_result(store).await?;
        Ok(PollResult { behind: polled.next_delayed == Some(Duration::ZERO), ..polled })
    }

    async fn read(
        &self,
        store: &SqlStore,
        after: Position,
        through: Position,
    ) -> Result<Vec<Arc<Record>>> {
        super::pages::read(store, after, through).await
    }

    fn announcement(&self) -> Option<&'static str> {
        None
    }

    async fn listen(&self, _: &SqlStore) -> Result<()> {
        std::future::pending().await
    }

    fn begin(&self) -> String {
        BEGIN.to_owned()
    }

    fn handlers(&self) -> &dyn Handlers {
        &SqliteHandlers
    }
}

async fn read_poll_result(store: &SqlStore) -> Result<PollResult> {
    let row = only_row(store.read_rows(query!("statements/poll")).await?)?;
    Ok(PollResult {
        head: row.get("head")?,
        revision: row.get("revision")?,
        nodes_expired: row.get("nodes_expired")?,
        next_delayed: row.wait_until("due_at")?,
        ..PollResult::default()
    })
}
