//! What only Kafka has, against a real broker. The conformance suite and the fault round have the
//! rest.

#![cfg(feature = "kafka")]

mod access;
mod clients;
mod cluster;
mod crashes;
mod duplicates;
mod example;
mod fixture;
mod foreign;
mod forwarding;
mod lag;
mod losses;
mod moving;
mod operating;
mod partitions;
mod sagas;
mod setup;
mod tools;
mod topics;
