//! An event bus with a transactional outbox.
//!
//! Mark events with [`#[event]`](macro@event) and handlers with
//! [`#[consumer]`](macro@consumer), and [`run`] them all on an
//! [`Engine`]. The [`Broker`] that it returns publishes events, alone or in your own transaction.
//! The manual is the `docs` folder of the repository.

#![warn(missing_docs)]

mod bus;
mod engine;
mod policy;
#[doc(hidden)]
mod private;
mod runtime;
mod vocabulary;
mod wiring;

/// What the macros' expansions and the command line name. None of it is a promise to users.
#[doc(hidden)]
pub mod __private {
    pub use crate::private::*;
}

pub use eventbus_macros::{consumer, event, events};

pub use self::bus::{Bus, BusError, BusErrors};
pub use self::engine::memory::Memory;
#[cfg(feature = "postgres")]
pub use self::engine::postgres::Postgres;
#[cfg(feature = "sqlite")]
pub use self::engine::sqlite::Sqlite;
pub use self::engine::store::Seek;
pub use self::vocabulary::config::{Config, OnExhausted, Ordering, RetryDelay, Start};
pub use self::vocabulary::dead_letter::{DeadLetter, DeadLetterFilter, FailedAttempt};
pub use self::vocabulary::envelope::{Envelope, EventId};
pub use self::vocabulary::error::{DecodeError, Error};
pub use self::vocabulary::event::{Event, Probe};
pub use self::vocabulary::failure::{Failure, HandlerResult};
pub use self::vocabulary::limits::Limits;
pub use self::vocabulary::message::{Message, RawEvent};
pub use self::vocabulary::metadata::Metadata;
pub use self::wiring::admin::{Admin, ConsumerStatus, Health, Problem, ProblemKind, Status};
pub use self::wiring::broker::Broker;
pub use self::wiring::builder::{Builder, builder, run};
#[cfg(sql)]
pub use self::wiring::connections::{HandlerConnection, SqlConnection};
#[cfg(feature = "schema")]
pub use self::wiring::contracts;
#[cfg(feature = "dashboard")]
pub use self::wiring::dashboard::Dashboard;
pub use self::wiring::delivery::{Batch, Delivery};
#[cfg(sql)]
pub use self::wiring::deploy::DeployReport;
pub use self::wiring::engines::Engine;
#[cfg(kafka)]
pub use self::wiring::kafka::Kafka;
pub use self::wiring::parameters::State;
pub use self::wiring::publish::Publish;
pub use self::wiring::registration::Registration;
#[cfg(feature = "testing")]
pub use self::wiring::testing;
