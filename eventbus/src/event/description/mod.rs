//! How `#[event]` picks up a type's schema where there is one, and asks for none.
//!
//! It reads `Describer::<T>::DESCRIPTION`. The inherent constant exists only with the feature
//! `schema`, and for a `T` that has a schema. Any other gets that of [`Undescribed`].

#[cfg(feature = "schema")]
mod names_read;

use std::marker::PhantomData;

/// What the contract gate needs of an event type, besides its decoder.
#[derive(Clone, Copy)]
pub struct Description {
    #[cfg(feature = "schema")]
    pub(crate) schema: fn(&mut schemars::SchemaGenerator) -> schemars::Schema,
    /// The names of fields and variants that serde looks for while it reads this payload.
    #[cfg(feature = "schema")]
    pub(crate) names_read: fn(&serde_json::Value) -> Vec<&'static str>,
}

/// Finds out whether `T` has a schema.
pub struct Describer<T>(PhantomData<T>);

#[cfg(feature = "schema")]
impl<T: schemars::JsonSchema + serde::de::DeserializeOwned> Describer<T> {
    /// It has one.
    pub const DESCRIPTION: Option<Description> = Some(Description {
        schema: schemars::SchemaGenerator::subschema_for::<T>,
        names_read: names_read::by::<T>,
    });
}

/// The answer where the inherent constant does not apply.
pub trait Undescribed {
    /// It has none.
    const DESCRIPTION: Option<Description> = None;
}

impl<T> Undescribed for Describer<T> {}
