//! Business transactions of many shapes. Each writes its orders to a table as it publishes them,
//! so the table says what was committed even where the publisher never learns it.

use std::time::Duration;

use eventbus::Broker;
use eventbus_tests::bank::{ACCOUNTS, Journal, NodeId, Note, Serial, Site};
use fastrand::Rng;
use sqlx::{Connection, PgConnection, PgPool};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use crate::OrderPlaced;

/// The lock on the account's row gives its orders their `sequence`, whichever process places them.
const PLACE_ORDERS: &str = "
    with locked as (update account set orders = orders + cardinality($3) where id = $2 returning orders)
    insert into placed_order (serial, transaction, account, sequence, payee, cents)
    select serial, $1, $2, orders - cardinality($3) + ordinal, payee, cents
    from locked, unnest($3, $4, $5) with ordinality as given (serial, payee, cents, ordinal)";

pub struct Publisher {
    last_serial: Serial,
    rng: Rng,
    broker: Broker,
    pool: PgPool,
    journal: Journal,
}

impl Publisher {
    pub fn new(node: NodeId, seed: u64, broker: Broker, pool: PgPool, journal: Journal) -> Self {
        Self {
            last_serial: Serial::from(node) << 32,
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

    async fn transact(&mut self) -> anyhow::Result<()> {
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
                kept.extend(self.place_orders(&mut transaction, id, account).await?);
                continue;
            }
            let mut savepoint = transaction.begin().await?;
            let placed = self.place_orders(&mut savepoint, id, account).await?;
            if self.rng.bool() {
                savepoint.commit().await?;
                kept.extend(placed);
            } else {
                savepoint.rollback().await?;
                self.journal.note(Note::RolledBack(placed.len()));
            }
        }
        // A late commit lets others that published later commit first.
        if self.rng.u8(0..10) == 0 {
            sleep(Duration::from_millis(self.rng.u64(1..40))).await;
        }
        if self.rng.u8(0..10) == 0 {
            transaction.rollback().await?;
            self.journal.note(Note::RolledBack(kept.len()));
        } else {
            transaction.commit().await?;
            self.journal.note(Note::Committed(kept));
        }
        Ok(())
    }

    async fn place_orders(
        &mut self,
        connection: &mut PgConnection,
        transaction: Serial,
        account: i32,
    ) -> anyhow::Result<Vec<Serial>> {
        let count = if self.rng.bool() { 1 } else { self.rng.usize(2..40) };
        let mut orders: Vec<_> = (0..count).map(|_| self.next_order(account)).collect();
        let serials: Vec<_> = orders.iter().map(|order| order.serial).collect();
        sqlx::query(PLACE_ORDERS)
            .bind(transaction)
            .bind(account)
            .bind(&serials)
            .bind(orders.iter().map(|order| order.payee).collect::<Vec<_>>())
            .bind(orders.iter().map(|order| order.cents).collect::<Vec<_>>())
            .execute(&mut *connection)
            .await?;

        self.journal.note(Note::Publishing(serials.clone()));
        if count == 1 {
            self.broker.publish_in(connection, orders.remove(0)).await?;
        } else {
            self.broker.publish_all_in(connection, orders).await?;
        }
        Ok(serials)
    }

    fn next_order(&mut self, account: i32) -> OrderPlaced {
        self.last_serial += 1;
        let cents = if self.rng.u8(0..10) == 0 { self.rng.i64(1..100_000) } else { 0 };
        OrderPlaced { serial: self.last_serial, account, payee: self.rng.i32(0..ACCOUNTS), cents }
    }
}
