//! What the test binaries share.

pub mod bank;
#[cfg(doctest)]
mod guides;
pub mod libraries;
pub mod node;
pub mod support;
