//! Compares the keywords that limit a value, such as `minimum` and `format`.

use std::cmp::Ordering;

use serde_json::Value;

use crate::contracts::contract::shape::Rules;

/// Whether all that meets the `promised` rules meets the `demanded` ones. `None` if that cannot
/// be told.
pub fn imply(promised: &Rules, demanded: &Rules) -> Option<bool> {
    let verdicts = demanded.iter().map(|(rule, demand)| {
        let Some(promise) = promised.get(rule) else { return Some(false) };
        match rule.as_str() {
            _ if promise == demand => Some(true),
            "format" => Some(demand == "ip" && (promise == "ipv4" || promise == "ipv6")),
            "exclusiveMinimum" | "minItems" | "minLength" | "minProperties" | "minimum" => {
                compare(promise, demand).map(Ordering::is_ge)
            }
            "exclusiveMaximum" | "maxItems" | "maxLength" | "maxProperties" | "maximum" => {
                compare(promise, demand).map(Ordering::is_le)
            }
            _ => None,
        }
    });
    let verdicts: Vec<_> = verdicts.collect();
    if verdicts.contains(&Some(false)) {
        Some(false)
    } else {
        verdicts.into_iter().try_fold(true, |_, it| it)
    }
}

fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    let (left, right) = (left.as_number()?, right.as_number()?);
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}
