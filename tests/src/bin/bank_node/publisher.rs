//! Business transactions of many shapes. Each writes its orders to a table as it publishes them,
//! so the table says what was committed even where the publisher never learns it.

use std::time::Duration;

use eventbus::Broker;
use eventbus_tests::bank::{ACCOUNTS, Journal, NodeId, Note, Release, Serial, Site};
use eventbus_tests::libraries::{Pool, Sql, SqlError};
use fastrand::Rng;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use crate::{OrderPlaced, OrderPlacedV2};

/// The lock on the account's row gives its orders their `sequence`, whichever process places them.
fn placing(transaction: Serial, account: i32, orders: &[OrderPlaced]) -> String {
    let row = |(it, ordinal): (&OrderPlaced, u32)| {
        format!("({}, {}, {}, {ordinal})", it.serial, it.payee, it.cents)
    };
    let (count, rows) = (orders.len(), Vec::from_iter(orders.iter().zip(1..).map(row)).join(", "));
    format!(
        "with locked as (update account set orders = orders + {count} where id = {account} returning orders)
        insert into placed_order (serial, transaction, account, sequence, payee, cents)
        select serial, {transaction}, {account}, orders - {count} + ordinal, payee, cents
        from locked, (values {rows}) as given (serial, payee, cents, ordinal)"
    )
}

pub struct Publisher {
    last_serial: Serial,
    release: Release,
    rng: Rng,
    broker: Broker,
    pool: Pool,
    journal: Journal,
}

impl Publisher {
    pub fn new(
        node: NodeId,
        release: Release,
        seed: u64,
        broker: Broker,
        pool: Pool,
        journal: Journal,
    ) -> Self {
        Self {
            last_serial: Serial::from(node) << 32,
            release,
            rng: Rng::with_seed(seed),
            broker,
            pool,
            journal,
        }
    }

    /// Until SIGTERM.
    pub async fn run(mut self, site: &Site) -> anyhow::Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        println!("running");
        loop {
            let goes_on = site.green_light().exists()
                && self.transact().await.inspect_err(|error| tracing::warn!("{error:#}")).is_ok();
            let rest = Duration::from_millis(if goes_on { 0 } else { 20 });
            if tokio::time::timeout(rest, terminate.recv()).await.is_ok() {
                return Ok(self.broker.stop().await?);
            }
        }
    }

    async fn transact(&mut self) -> Result<(), SqlError> {
        let id = self.last_serial + 1;
        let mut transaction = self.pool.begin().await?;
        // Half of the steps go to a few accounts, so that publishers wait for each other. Locking
        // them in order rules out deadlocks.
        let among = |rng: &mut Rng| if rng.bool() { 4 } else { ACCOUNTS };
        let accounts = (0..self.rng.u8(1..=4)).map(|_| among(&mut self.rng)).collect::<Vec<_>>();
        let mut accounts: Vec<_> = accounts.into_iter().map(|end| self.rng.i32(0..end)).collect();
        accounts.sort_unstable();

        let mut kept = Vec::new();
        for account in accounts {
            if self.rng.u8(0..3) > 0 {
                kept.extend(self.place_orders(transaction.sql(), id, account).await?);
                continue;
            }
            transaction.sql().execute("savepoint step").await?;
            let placed = self.place_orders(transaction.sql(), id, account).await?;
            if self.rng.bool() {
                transaction.sql().execute("release step").await?;
                kept.extend(placed);
            } else {
                transaction.sql().execute("rollback to step").await?;
                self.journal.note(Note::RolledBack(placed.len()));
            }
        }
        // A late commit lets others that published later commit first.
        if self.rng.u8(0..10) == 0 {
            sleep(Duration::from_millis(self.rng.u64(1..40))).await;
        }
        if self.rng.u8(0..10) == 0 {
            transaction.end("rollback").await?;
            self.journal.note(Note::RolledBack(kept.len()));
        } else {
            transaction.end("commit").await?;
            self.journal.note(Note::Committed(kept));
        }
        Ok(())
    }

    async fn place_orders(
        &mut self,
        mut sql: Sql<'_>,
        transaction: Serial,
        account: i32,
    ) -> Result<Vec<Serial>, SqlError> {
        let count = if self.rng.bool() { 1 } else { self.rng.usize(2..40) };
        let mut orders: Vec<_> = (0..count).map(|_| self.next_order(account)).collect();
        let serials: Vec<_> = orders.iter().map(|order| order.serial).collect();
        sql.execute(&placing(transaction, account, &orders)).await?;

        self.journal.note(Note::Publishing(serials.clone()));
        // One account's orders belong to several tenants, whose turns must not change their order.
        let tenant = (transaction % 5).to_string();
        if self.release != Release::First {
            let orders = orders.into_iter().map(OrderPlacedV2::from).collect();
            sql.publish_all(&self.broker, orders).tenant(&tenant).await?;
        } else if count == 1 {
            sql.publish(&self.broker, orders.remove(0)).tenant(&tenant).await?;
        } else {
            sql.publish_all(&self.broker, orders).tenant(&tenant).await?;
        }
        Ok(serials)
    }

    fn next_order(&mut self, account: i32) -> OrderPlaced {
        self.last_serial += 1;
        let cents = if self.rng.u8(0..10) == 0 { self.rng.i64(1..100_000) } else { 0 };
        OrderPlaced { serial: self.last_serial, account, payee: self.rng.i32(0..ACCOUNTS), cents }
    }
}
