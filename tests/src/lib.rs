//! What the test binaries share.

<<<<<<< Updated upstream
pub mod bank;
pub mod node;
=======
#[cfg(doctest)]
mod guides;
>>>>>>> Stashed changes
pub mod support;
