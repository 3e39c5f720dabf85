//! All that a round leaves behind: the journal, and the bank's tables.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use eventbus_tests::bank::{ACCOUNTS, Line, Note, Observer, Outcome, Serial};
use futures_util::TryStreamExt;
use sqlx::{Executor, PgPool};

#[derive(Clone, Debug, Default)]
pub struct History {
    pub journal: Vec<Line>,
    /// Exactly the events whose transactions committed.
    pub orders: Vec<Order>,
    /// In the order of booking.
    pub bookings: Vec<Booking>,
    /// By account.
    pub balances: Vec<i64>,
    /// What the transfers' sagas published, in order.
    pub outcomes: Vec<(Serial, Outcome)>,
    /// The events went through Kafka, where a forwarder may have sent them twice.
    pub forwarded: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub serial: Serial,
    pub transaction: i64,
    pub account: i32,
    /// Its place among the orders of its account.
    pub sequence: i64,
    pub payee: i32,
    pub cents: i64,
}

/// A debit has negative `cents`.
#[derive(Clone, Copy, Debug)]
pub struct Booking {
    pub serial: Serial,
    pub account: i32,
    pub cents: i64,
}

pub async fn create_tables(pool: &PgPool) {
    pool.execute(sqlx::raw_sql(include_str!("bank.sql"))).await.unwrap();
    let open =
        "with opened as (insert into account (id) select generate_series(0, $1 - 1) returning id)
        insert into balance (account) select id from opened";
    sqlx::query(open).bind(ACCOUNTS).execute(pool).await.unwrap();
}

impl History {
    pub async fn load(journal: Vec<Line>, pool: &PgPool, forwarded: bool) -> sqlx::Result<Self> {
        let orders =
            "select serial, transaction, account, sequence, payee, cents from placed_order";
        let orders = sqlx::query_as(orders).fetch(pool).map_ok(
            |(serial, transaction, account, sequence, payee, cents)| Order {
                serial,
                transaction,
                account,
                sequence,
                payee,
                cents,
            },
        );
        let bookings = sqlx::query_as("select serial, account, cents from booking order by entry");
        let bookings = bookings.fetch(pool).map_ok(|(serial, account, cents)| Booking {
            serial,
            account,
            cents,
        });
        let balances = sqlx::query_scalar("select cents from balance order by account");
        let outcomes = sqlx::query_as("select serial, outcome from outcome order by entry");
        let outcomes = outcomes.fetch(pool).map_ok(|(serial, json): (Serial, String)| {
            (serial, serde_json::from_str(&json).unwrap())
        });
        Ok(Self {
            journal,
            outcomes: outcomes.try_collect().await?,
            orders: orders.try_collect().await?,
            bookings: bookings.try_collect().await?,
            balances: balances.fetch_all(pool).await?,
            forwarded,
        })
    }
}

/// The journal as it grows, and how far it says that the round has come.
pub struct Tail {
    file: BufReader<File>,
    unfinished: String,
    pub lines: Vec<Line>,
    /// Lines that a kill cut short.
    pub torn: usize,
    /// Events whose commit a publisher has seen.
    pub committed: usize,
    handled: [HashSet<Serial>; Observer::ALL.len()],
    /// Those that are parked and have not been handled since.
    pub refused: HashSet<Serial>,
}

impl Tail {
    pub fn of(path: &Path) -> Self {
        let file = BufReader::new(File::open(path).unwrap());
        let (unfinished, lines, handled, refused) = Default::default();
        Self { file, unfinished, lines, torn: 0, committed: 0, handled, refused }
    }

    pub fn catch_up(&mut self) {
        while self.file.read_line(&mut self.unfinished).unwrap() > 0
            && self.unfinished.ends_with('\n')
        {
            if self.unfinished != "\n" {
                match serde_json::from_str(&self.unfinished) {
                    Ok(line) => self.take(line),
                    Err(_) => self.torn += 1,
                }
            }
            self.unfinished.clear();
        }
    }

    fn take(&mut self, line: Line) {
        match &line.note {
            Note::Committed(serials) => self.committed += serials.len(),
            Note::Handled(observer, serial) => {
                self.handled[*observer as usize].insert(*serial);
                self.refused.retain(|it| (*observer, it) != (Observer::Unordered, serial));
            }
            Note::Refused(serial) => {
                self.refused.insert(*serial);
            }
            _ => {}
        }
        self.lines.push(line);
    }

    pub fn handled_by(&self, observer: Observer) -> usize {
        self.handled[observer as usize].len()
    }

    /// How many different events the slowest observer has had.
    pub fn handled(&self) -> usize {
        self.handled.iter().map(HashSet::len).min().unwrap_or(0)
    }
}
