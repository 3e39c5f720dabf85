//! A handler's transaction. On the engine's own connections, one request begins it and one ends it.
//!
//! Those two are scripts, which take no bound values. Only numbers and the node's own ID go into them.

use std::time::Duration;

use async_trait::async_trait;

use super::errors::code_of;
use crate::consumer::config::Isolation;
use crate::consumer::progress::Lease;
use crate::error::{Error, Result};
use crate::store::connection::Connection;
use crate::store::errors::answered;
use crate::store::row::{Row, only_row};
use crate::store::sql::handler_pool::ConnectionLimit;
use crate::store::sql::handlers::{BeginOptions, Handlers};
use crate::store::sql::session::Session;
use crate::store::sql::shared::split;
use crate::store::sql::statement::Query;
use crate::store::sql::{SqlStore, query};
use crate::store::transactions::{DeliveryKey, TransactionState};

/// The handler may have set a role that cannot even see the engine's schema.
const RESUME_ROLE: &str = include_str!("statements/resume_role.sql");

/// The codes that the engine's functions raise.
const LEASE_LOST: &str = "EB001";
const ROLLED_BACK: &str = "EB002";

pub(super) struct PostgresHandlers {
    /// Quoted.
    pub schema: String,
}

#[async_trait]
impl Handlers for PostgresHandlers {
    async fn set_up(
        &self,
        store: &SqlStore,
        on: &mut dyn Connection,
        BeginOptions { label, isolation, keys }: BeginOptions<'_>,
    ) -> Result<Vec<DeliveryKey>> {
        if let Some(isolation) = isolation {
            store.answers(on, Query::new("isolation", setting(isolation))).await?;
        }
        let (lanes, positions) = (array(keys, |it| it.0), array(keys, |it| it.1));
        let begin = query!("statements/begin_handler").bind(label).bind(lanes).bind(positions);
        keys_in(&store.answers(on, begin).await?.concat())
    }

    async fn take_back(
        &self,
        store: &SqlStore,
        on: &mut dyn Connection,
        (lane, position): DeliveryKey,
    ) -> Result<TransactionState> {
        store.answers(on, query!("statements/resume_role")).await?;
        let check = query!("statements/check_acknowledged").bind(lane).bind(position);
        state(store.answers(on, check).await)
    }

    async fn fence(
        &self,
        store: &SqlStore,
        on: &mut dyn Connection,
        (lane, position): DeliveryKey,
        leases: &[Lease],
    ) -> Result<TransactionState> {
        store.answers(on, query!("statements/resume_role")).await?;
        let (lanes, tokens) = lanes_and_tokens(leases);
        let fence = query!("statements/fence").bind(lane).bind(position);
        state(
            store.answers(on, fence.bind(&*store.node_config.node).bind(lanes).bind(tokens)).await,
        )
    }

    async fn begin(
        &self,
        session: &mut Session<'_>,
        BeginOptions { label, isolation, keys }: BeginOptions<'_>,
    ) -> Result<Option<Vec<DeliveryKey>>> {
        let schema = &self.schema;
        let level = isolation.map(|it| format!("{}; ", setting(it))).unwrap_or_default();
        let (lanes, positions) = (array(keys, |it| it.0), array(keys, |it| it.1));
        let script = format!(
            "begin; {level}select {schema}.begin_handler('{label}', '{lanes}', '{positions}')"
        );
        let fresh = session.fetch_script(script).await?;
        session.set_in_transaction(true);
        keys_in(only_row(fresh)?.value()?).map(Some)
    }

    async fn commit(
        &self,
        session: &mut Session<'_>,
        (lane, position): DeliveryKey,
        leases: &[Lease],
        was_lent: bool,
    ) -> Result<TransactionState> {
        let ((lanes, tokens), schema) = (lanes_and_tokens(leases), &self.schema);
        let node = &session.store.node_config.node;
        let fence = |first: &str| {
            format!("select {schema}.fence({first}, '{node}', '{lanes}', '{tokens}'); commit")
        };
        let script = match was_lent {
            true => format!("{RESUME_ROLE}; {}", fence(&format!("{lane}, {position}"))),
            false => fence("null, null"),
        };
        state(session.fetch_script(script).await)
    }

    async fn prepare_rollback(&self, _: &SqlStore, _: &mut dyn Connection) -> Result<()> {
        // Without a transaction, `rollback` is only a warning.
        Ok(())
    }

    async fn is_in(&self, store: &SqlStore, on: &mut dyn Connection, label: &str) -> Result<bool> {
        Ok(!store.answers(on, query!("statements/find_label").bind(label)).await?.is_empty())
    }

    async fn check_evictable(&self, store: &SqlStore, on: &mut dyn Connection) -> Result<()> {
        let theirs = store.answers(on, query!("statements/find_login")).await?.concat();
        let strangers = store.read_rows(query!("statements/find_stranger").bind(&*theirs)).await?;
        let Some(own) = strangers.first().map(Row::value::<&str>).transpose()? else {
            return Ok(());
        };
        Err(Error::Refused(format!(
            "the pool logs in as {theirs:?} and the broker as {own:?}, which could not end the \
             transaction of a handler that has timed out; use one role, or `grant {theirs:?} to {own:?}`"
        )))
    }

    async fn evict(&self, store: &SqlStore, label: &str) -> Result<()> {
        let mut session = store.begin().await?;
        // Only the role that logged in may end its sessions, not one that a pool's hook has set.
        answered(session.script("set local role none".to_owned())).await?;
        session.run(query!("statements/evict").bind(label)).await?;
        session.commit().await
    }

    /// It is read outside a transaction, since the engine's own have another value.
    async fn session_timeout(&self, store: &SqlStore, lasted: Duration) -> Result<Option<String>> {
        let script =
            format!("{} {}", include_str!("statements/find_timeout.sql"), lasted.as_millis());
        let mut session = store.session(&store.pools.engine, false).await?;
        only_row(session.fetch_script(script).await?)?.value()
    }

    async fn connection_limit(&self, store: &SqlStore) -> Result<Option<ConnectionLimit>> {
        let row = only_row(store.read_rows(query!("statements/find_connection_limit")).await?)?;
        let (name, limit, free) = (row.get("name")?, row.get("most")?, row.get("free")?);
        Ok(Some(ConnectionLimit { name, limit, free }))
    }
}

fn setting(isolation: Isolation) -> &'static str {
    match isolation {
        Isolation::ReadCommitted => "set transaction isolation level read committed",
        Isolation::RepeatableRead => "set transaction isolation level repeatable read",
        Isolation::Serializable => "set transaction isolation level serializable",
    }
}

/// In order of ID, as all who lock several lanes do.
fn lanes_and_tokens(leases: &[Lease]) -> (String, String) {
    let mut leases = leases.to_vec();
    leases.sort_unstable();
    (array(&leases, |it| it.lane), array(&leases, |it| it.token))
}

fn array<T>(items: &[T], number: impl Fn(&T) -> i64) -> String {
    let numbers: Vec<_> = items.iter().map(|item| number(item).to_string()).collect();
    format!("{{{}}}", numbers.join(","))
}

fn keys_in(list: &str) -> Result<Vec<DeliveryKey>> {
    list.split_terminator(',').map(split).collect()
}

fn state<T>(answer: Result<T>) -> Result<TransactionState> {
    match answer {
        Err(error) if code_of(&error) == Some(LEASE_LOST) => Ok(TransactionState::LeaseLost),
        Err(error) if code_of(&error) == Some(ROLLED_BACK) => Ok(TransactionState::RolledBack),
        answer => answer.map(|_| TransactionState::Open),
    }
}
