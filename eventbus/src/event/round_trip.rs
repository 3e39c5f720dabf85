//! Whether two JSON texts say the same of an event.

use serde_json::Value;

/// Where the texts differ, if they do, as a JSON pointer. Sets are written in any order, and
/// cannot be told from lists, so the order within an array is no difference.
pub(crate) fn difference(first: &str, second: &str) -> serde_json::Result<Option<String>> {
    if first == second {
        return Ok(None);
    }
    let (mut first, mut second) = (serde_json::from_str(first)?, serde_json::from_str(second)?);
    sort(&mut first);
    sort(&mut second);
    Ok((first != second).then(|| path_to_difference(&first, &second)))
}

fn sort(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(sort);
            items.sort_by_cached_key(Value::to_string);
        }
        Value::Object(fields) => {
            fields.sort_keys();
            fields.values_mut().for_each(sort);
        }
        _ => {}
    }
}

/// It names fields and no values, since the error may be logged.
fn path_to_difference(first: &Value, second: &Value) -> String {
    let (Value::Object(ours), Value::Object(theirs)) = (first, second) else {
        return String::new();
    };
    let differing = ours.keys().chain(theirs.keys()).find(|key| ours.get(*key) != theirs.get(*key));
    differing.map_or_else(String::new, |key| {
        format!("/{}{}", key.escape_debug(), path_to_difference(&first[key], &second[key]))
    })
}
