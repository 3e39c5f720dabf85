//! What SQLite does in its own way.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::engine::sql::connection::{Connection, only_row};
use crate::engine::sql::log::{Outgoing, find_key};
use crate::engine::sql::session::{LOCK_PATIENCE, Session};
use crate::engine::sql::{Backend, SqlStore, query};
use crate::engine::store::{Pulse, Traits};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::record::{Original, Position, Record};

pub(super) const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

const RELEASE_STEP: usize = 1000;

pub(super) struct SqliteBackend;

#[async_trait]
impl Backend for SqliteBackend {
    fn traits(&self) -> Traits {
        Traits { name: super::NAME, durable: true, idle_poll: Duration::from_millis(250) }
    }

    fn migrations(&self) -> &'static [&'static str] {
        MIGRATIONS
    }

    async fn begin_migration<'s>(&self, store: &'s SqlStore) -> Result<Session<'s>> {
        use_wal(store).await?;
        store.begin().await
    }

    async fn has_tables(&self, store: &SqlStore) -> Result<bool> {
        Ok(!store.read_rows(query!("statements/find_tables")).await?.is_empty())
    }

    async fn configure(&self, store: &SqlStore) -> Result<()> {
        use_wal(store).await?;
        let mut file = only_row(store.read_rows(query!("statements/find_file")).await?)?;
        if !file.text()?.is_empty() {
            return Ok(());
        }
        let mut pooled = store.pools.application.acquire().await?;
        if pooled
            .connection()
            .fetch(&store.dialect, query!("statements/find_tables"))
            .await?
            .is_empty()
        {
            return Err(Error::setup(
                "each connection of this pool has a private in-memory database; use a file, the URL \
                 `sqlite::memory:`, or the `Memory` engine",
            ));
        }
        Ok(())
    }

    async fn append(
        &self,
        store: &SqlStore,
        mut connection: Connection<'_>,
        outgoing: Outgoing<'_>,
    ) -> Result<Option<Original>> {
        let append = || {
            outgoing.bind_events(match outgoing.is_plain() {
                true => query!("statements/append"),
                false => outgoing.bind_options(query!("statements/append_with_options")),
            })
        };
        let Some(claim) = &outgoing.0.claim else {
            return connection.fetch(&store.dialect, append()).await.map(|_| None);
        };
        // The key that kept the events out may expire before its holder has been looked up.
        while connection.reborrow().fetch(&store.dialect, append()).await?.is_empty() {
            let mut holder = connection.reborrow().fetch(&store.dialect, find_key(claim)).await?;
            if let Some(holder) = holder.first_mut() {
                return outgoing.original(holder);
            }
        }
        Ok(None)
    }

    async fn poll(&self, store: &SqlStore) -> Result<Pulse> {
        let pulse = read_pulse(store).await?;
        if pulse.next_delayed != Some(Duration::ZERO) {
            return Ok(pulse);
        }
        let mut session = store.begin().await?;
        let released = session.fetch(query!("statements/release_due").bind(RELEASE_STEP)).await?;
        let ids = released.into_iter().map(|mut row| row.text().map(str::to_owned));
        let ids = ids.collect::<Result<Vec<_>>>()?;
        let behind = ids.len() == RELEASE_STEP;
        session.run(query!("statements/delete_released").given_list("released", ids)).await?;
        session.commit().await?;
        Ok(Pulse { behind, ..read_pulse(store).await? })
    }

    async fn read(
        &self,
        store: &SqlStore,
        after: Position,
        through: Position,
    ) -> Result<Vec<Arc<Record>>> {
        super::pages::read(store, after, through).await
    }

    async fn announce(&self, _: &mut Session<'_>) -> Result<()> {
        // SQLite has no way to wake another process, which polls.
        Ok(())
    }

    async fn listen(&self, _: &SqlStore) -> Result<()> {
        std::future::pending().await
    }

    fn begin(&self) -> String {
        // A deferred transaction that comes to write fails at once, whatever the busy timeout.
        "begin immediate".to_owned()
    }

    fn begin_for_handler(&self, _: &str) -> String {
        self.begin()
    }

    async fn evict(&self, _: &SqlStore, _: &str) -> Result<()> {
        // A transaction ends with its connection or its process, and no other can end it.
        Ok(())
    }
}

async fn use_wal(store: &SqlStore) -> Result<()> {
    let mut session = store.session(&store.pools.engine, true).await?;
    session.script_when_free("pragma journal_mode = wal".to_owned(), LOCK_PATIENCE).await
}

async fn read_pulse(store: &SqlStore) -> Result<Pulse> {
    let mut row = only_row(store.read_rows(query!("statements/read_pulse")).await?)?;
    Ok(Pulse {
        head: row.int()?,
        revision: row.int()?,
        nodes_expired: row.flag()?,
        next_delayed: row.wait()?,
        ..Pulse::default()
    })
}
