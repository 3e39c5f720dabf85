//! The lock file: JSON, sorted, with a line for each field and each variant.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::change::ACCEPT;
use super::contract::Contract;

const FORMAT: u32 = 1;
const RESTORE: &str = "restore it from version control";

pub type Contracts = BTreeMap<String, Contract>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Lock {
    about: String,
    events: Contracts,
    format: u32,
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Contracts>, String> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let text = match fs::read_to_string(path) {
        Ok(text) => text,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            return Err(format!("it is not UTF-8; save it as that, or {RESTORE}"));
        }
        Err(error) => return Err(error.to_string()),
    };
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error| {
        format!(
            "it is damaged ({error}); {RESTORE}. After a merge conflict, take the version that is \
             deployed, and accept the other side's changes again"
        )
    };
    match serde_json::from_str::<Header>(text).map_err(damaged)?.format {
        FORMAT => Ok(Some(serde_json::from_str::<Lock>(text).map_err(damaged)?.events)),
        other => Err(format!("it is in format {other}, not {FORMAT}; upgrade eventbus-outbox")),
    }
}

pub fn write(path: &Path, events: Contracts) -> Result<(), String> {
    let about = format!("The contracts of our events. Commit it, and update it with {ACCEPT}.");
    let text = format!("{}\n", lay_out(&json!(Lock { about, events, format: FORMAT }), 0, false));
    fs::write(path, text).map_err(|error| format!("it cannot be written: {error}"))
}

/// Whether two contracts would be written the same.
pub fn same(one: &Contract, other: &Contract) -> bool {
    json!(one) == json!(other)
}

/// A value takes one line, unless it is or holds a listing, such as of fields or variants.
fn lay_out(value: &Value, depth: usize, is_listing: bool) -> String {
    let spreads = is_listing || holds_listing(value);
    let inner = depth + usize::from(spreads);
    let (brackets, parts): (_, Vec<_>) = match value {
        Value::Array(items) => {
            (['[', ']'], items.iter().map(|it| lay_out(it, inner, false)).collect())
        }
        Value::Object(members) => {
            // The order of a `Map` depends on serde_json's features.
            let sorted = members.iter().collect::<BTreeMap<_, _>>().into_iter();
            let member = |(key, it): (&String, _)| {
                format!("{}: {}", json!(key), lay_out(it, inner, !is_listing && lists(key)))
            };
            (['{', '}'], sorted.map(member).collect())
        }
        scalar => return scalar.to_string(),
    };
    let [open, close] = brackets;
    if !spreads || parts.is_empty() {
        return format!("{open}{}{close}", parts.join(", "));
    }
    let (indent, outdent) = ("  ".repeat(inner), "  ".repeat(depth));
    format!("{open}\n{indent}{}\n{outdent}{close}", parts.join(&format!(",\n{indent}")))
}

fn lists(key: &str) -> bool {
    matches!(key, "events" | "types" | "fields" | "variants" | "properties")
}

fn holds_listing(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_listing),
        Value::Object(members) => members.iter().any(|(key, it)| lists(key) || holds_listing(it)),
        _ => false,
    }
}
