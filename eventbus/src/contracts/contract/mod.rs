//! What an event type promises, worked out from its schema and its decoder.

pub(super) mod path;
mod sample;
pub(super) mod scalar;
pub(super) mod shape;
mod translate;
mod trial;

use std::collections::BTreeSet;

use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};

use self::path::Path;
use self::shape::Schema;
use self::translate::translate;
use crate::event::Probe;

/// One event's entry in the lock file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Each older version that its consumers also receive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upcasts: Vec<String>,
    pub reads: Schema,
    /// The lock has it only where it says something that `reads` does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writes: Option<Schema>,
    /// Where the type does not behave as its schema says.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub custom_code: BTreeSet<Path>,
}

impl Contract {
    /// `None` if the type has no schema. The names in `locked` are tried as aliases.
    pub fn of(probe: &'static Probe, locked: Option<&Self>) -> Option<Self> {
        let description = probe.description?;
        let settings = SchemaSettings::draft2020_12();
        let reads = translate(description.schema, settings.clone().for_deserialize());
        let writes = translate(description.schema, settings.for_serialize());
        let schemas = locked.into_iter().flat_map(|it| [&it.reads, it.writes()]).chain([&writes]);
        let names = schemas.flat_map(Schema::names).collect();
        let (reads, custom_code) = trial::learn(probe, description, &reads, Some(&names));
        let (writes, _) = trial::learn(probe, description, &writes, None);
        Some(Self {
            key: probe.key_field.map(str::to_owned),
            upcasts: probe.versions().skip(1).map(|older| older.name.to_owned()).collect(),
            reads,
            writes: Some(writes),
            custom_code,
        })
    }

    pub fn writes(&self) -> &Schema {
        self.writes.as_ref().unwrap_or(&self.reads)
    }
}
