//! The conformance suite: what every engine promises, written once.
//!
//! A scenario is an `async fn(harness: &Harness)` under `#[apply(GROUP)]`. It becomes one test for each
//! engine in that group, such as `ordering::fifo_runs_one_event_at_a_time_in_order::sqlite`.
//!
//! | Group | Its scenarios need |
//! | --- | --- |
//! | `any_engine` | Nothing |
//! | `durable` | A database: transactions, restarts, and several nodes or processes |
//! | `own_log` | Consumers that read the engine's own log, with its positions and retention |
//! | `sql` | Both of those, and they may look into the engine's tables |
//! | `publishers`, `handlers` | A database, through each library that can publish, or lend its transactions |
//! | `cancellable` | `handlers`, where a query can be broken off |
//! | `postgres_publishers`, `postgres_handlers` | The same two on PostgreSQL |
//! | `memory_only`, `sqlite_only`, `postgres_only` | That engine |

#[macro_use]
mod fixture;

/// An engine, or a database library, joins the suite with one line here.
#[rustfmt::skip]
macro_rules! engines {
    ($group:ident) => {
        join!($group, memory = Memory + Sqlx: any_engine own_log memory_only);
        join!($group, sqlite = Sqlite + Sqlx: any_engine durable own_log sql publishers handlers cancellable sqlite_only);
        #[cfg(feature = "postgres")]
        join!($group, postgres = Postgres + Sqlx: any_engine durable own_log sql publishers handlers cancellable postgres_only postgres_handlers postgres_publishers);
        #[cfg(feature = "kafka")]
        join!($group, kafka = Kafka + Sqlx: any_engine durable publishers handlers cancellable);
        #[cfg(feature = "libraries")]
        libraries!($group);
    };
}

#[cfg(feature = "libraries")]
#[rustfmt::skip]
macro_rules! libraries {
    ($group:ident) => {
        join!($group, tokio_postgres = Postgres + TokioPostgres: publishers handlers cancellable postgres_handlers postgres_publishers);
        join!($group, deadpool_postgres = Postgres + Deadpool: publishers postgres_publishers);
        join!($group, diesel_async = Postgres + DieselAsync: publishers handlers cancellable postgres_handlers postgres_publishers);
        join!($group, diesel_async_on_bb8 = Postgres + DieselAsyncOnBb8: handlers cancellable);
        join!($group, sea_orm_on_postgres = Postgres + SeaOrm: publishers handlers cancellable postgres_handlers postgres_publishers);
        join!($group, sea_orm_on_sqlite = Sqlite + SeaOrm: publishers handlers);
        join!($group, sqlx08 = Postgres + Sqlx08: publishers handlers cancellable postgres_handlers postgres_publishers);
        join!($group, diesel_on_postgres = Postgres + Diesel: publishers postgres_publishers);
        join!($group, diesel_on_sqlite = Sqlite + Diesel: publishers);
        join!($group, rusqlite = Sqlite + Rusqlite: publishers);
    };
}

mod batches;
mod control;
mod dead_letters;
mod debouncing;
mod delays;
mod delivery;
mod deployments;
mod effect_events;
mod effects;
mod envelopes;
mod erasure;
mod errors;
mod flow;
mod headers;
mod holding;
mod idempotency;
mod interruptions;
mod layers;
#[cfg(feature = "libraries")]
mod libraries;
mod limits;
mod lists;
mod messages;
mod migrations;
mod nodes;
mod ordering;
mod own_keys;
mod parked;
mod payloads;
mod processes;
mod raw_events;
mod renames;
mod reordering;
mod restarts;
mod retention;
mod retries;
mod roles;
mod sagas;
mod schedules;
mod searching;
mod seeking;
mod settling;
mod slow_handlers;
mod stopping;
mod stored_formats;
mod transactions;
mod versions;
mod waiting;
