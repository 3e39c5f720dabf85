//! What only Kafka has, against a real broker. The conformance suite and the fault round have the
//! rest.

#![cfg(feature = "kafka")]

mod clients;
mod crashes;
mod duplicates;
mod example;
mod fixture;
mod forwarding;
mod moving;
mod operating;
mod partitions;
mod setup;
mod tools;
mod topics;
