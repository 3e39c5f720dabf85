//! CloudEvents 1.0 in its Kafka binding. We write binary mode, and read binary and structured.

mod attributes;
mod reading;
#[cfg(test)]
mod tests;
mod writing;

pub(super) use self::reading::{Decoder, Place, Unwanted};
pub(super) use self::writing::Encoder;
