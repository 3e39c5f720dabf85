//! Changing events safely: the contract gate, the catalogue and the deploy check.

#[cfg(feature = "schema")]
mod catalogue;
mod deploy;
#[cfg(feature = "schema")]
mod gate;
#[cfg(feature = "schema")]
mod sagas;
