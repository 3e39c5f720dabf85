//! CloudEvents 1.0 in its Kafka binding. We write binary mode, and read binary and structured.

mod attributes;
mod reading;
#[cfg(test)]
mod tests;
mod writing;

pub(super) use self::reading::{Decoder, RecordLocation, Unwanted};
pub(super) use self::writing::Encoder;

/// Times are spelt and read as civil ones, since jiff's timestamps end a day before the year 9999.
const EPOCH: jiff::civil::DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
