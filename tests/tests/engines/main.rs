//! The conformance suite: what every engine promises, written once.
//!
//! A scenario is an `async fn(rig: &Rig)` under `#[apply(GROUP)]`. It becomes one test for each
//! engine in that group, such as `ordering::fifo_runs_one_event_at_a_time_in_order::sqlite`.
//!
//! | Group | Its scenarios need |
//! | --- | --- |
//! | `any_engine` | Nothing |
//! | `durable` | A database: transactions, restarts, and several nodes or processes |
//! | `own_log` | Consumers that read the engine's own log, with its positions and retention |
//! | `sql` | Both of those, and they may look into the engine's tables |
//! | `memory_only`, `sqlite_only`, `postgres_only` | That engine |

#[macro_use]
mod fixture;

/// An engine joins the suite with one line here.
macro_rules! engines {
    ($group:ident) => {
        join!($group, memory = Memory: any_engine own_log memory_only);
        join!($group, sqlite = Sqlite: any_engine durable own_log sql sqlite_only);
        #[cfg(feature = "postgres")]
        join!($group, postgres = Postgres: any_engine durable own_log sql postgres_only);
        #[cfg(feature = "kafka")]
        join!($group, kafka = Kafka: any_engine durable);
    };
}

mod batches;
mod control;
mod dead_letters;
mod delays;
mod delivery;
mod deployments;
mod effect_events;
mod effects;
mod envelopes;
mod holding;
mod idempotency;
mod interruptions;
mod limits;
mod messages;
mod migrations;
mod nodes;
mod ordering;
mod payloads;
mod processes;
mod restarts;
mod retention;
mod retries;
mod settling;
mod stopping;
mod stored_formats;
mod transactions;
