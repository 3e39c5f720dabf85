//! What the test binaries share.

pub mod bank;
pub mod node;
pub mod support;
