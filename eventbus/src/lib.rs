//! An event bus with a transactional outbox.
//!
//! Mark events with [`#[event]`](macro@event) and handlers with
//! [`#[consumer]`](macro@consumer), and [`run`] them all on an
//! [`Engine`]. The [`Broker`] that it returns publishes events, alone or in your own transaction.
//! The manual is the `docs` folder of the repository.

#![warn(missing_docs)]

// The dashboard names the library as any other crate would, and so can use only what is public.
#[cfg(feature = "dashboard")]
extern crate self as eventbus;

mod admin;
mod broker;
mod bus;
mod consumer;
#[cfg(feature = "schema")]
pub mod contracts;
#[cfg(feature = "dashboard")]
mod dashboard;
#[cfg(sql)]
pub mod drivers;
mod engine;
mod error;
mod event;
mod health;
#[cfg(kafka)]
mod kafka;
#[doc(hidden)]
mod private;
mod runtime;
mod saga;
mod schedule;
mod scheduler;
mod signal;
mod store;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
mod time;

/// What the macros' expansions name. None of it is a promise to users.
#[doc(hidden)]
pub mod __private {
    pub use crate::private::*;
}

pub use eventbus_macros::{consumer, consumers, event, events, saga, schedule};

#[cfg(sql)]
pub use self::admin::deploy::DeployReport;
pub use self::admin::{
    Admin, ConsumerStatus, DeadLetterChange, DeadLetterSelection, EraseFilter, Erasure, EventPage,
    FlowStatus, Health, Problem, ProblemKind, SagaStatus, ScheduleStatus, SkippedRecords,
    SlowHandler, Status, Tail, Trace, TracedEvent, Traffic, Unavailable, UnreadableEvents,
};
pub use self::broker::Broker;
pub use self::broker::builder::{Builder, builder, run};
pub use self::broker::delivery::{Batch, Delivery};
pub use self::broker::publish::Publish;
pub use self::broker::registration::Registration;
pub use self::bus::{Bus, BusError, BusErrors};
pub use self::consumer::attempt::Attempt;
pub use self::consumer::config::{Config, Isolation, OnExhausted, Ordering, RetryDelay, Start};
pub use self::consumer::dead_letter::{Bookmark, DeadLetter, DeadLetterFilter, FailedAttempt};
pub use self::consumer::failure::{Failure, HandlerResult};
pub use self::consumer::layer::{Layer, Next};
pub use self::consumer::metadata::Metadata;
pub use self::consumer::parameters::{Extension, FromAttempt, Requirement, State};
pub use self::consumer::parked::Parked;
#[cfg(feature = "dashboard")]
pub use self::dashboard::Dashboard;
#[cfg(sql)]
pub use self::drivers::{HandlerConnection, SqlConnection};
pub use self::engine::Engine;
pub use self::error::{DecodeError, Error};
pub use self::event::envelope::{Envelope, EventId};
pub use self::event::limits::Limits;
pub use self::event::message::{Message, RawEvent};
pub use self::event::{Event, Probe};
#[cfg(kafka)]
pub use self::kafka::{ForeignEvent, KafkaRecord, OAuthToken, engine::Kafka};
pub use self::runtime::waiters::Outcome;
pub use self::saga::Saga;
pub use self::schedule::Tick;
pub use self::scheduler::seeking::Seek;
pub use self::store::inspection::{
    DeadLetterGroup, DelayedEvent, EventFilter, ParkedAt, Retry, RetryBookmark, StoredEvent,
};
pub use self::store::memory::Memory;
#[cfg(feature = "postgres")]
pub use self::store::postgres::Postgres;
pub use self::store::sagas::{
    SagaEffect, SagaFilter, SagaInstance, SagaPhase, SagaStep, SagaTimer,
};
#[cfg(feature = "sqlite")]
pub use self::store::sqlite::Sqlite;
