//! What each gap means, by the direction in which it was found.

use super::Finding;
use super::gap::GapKind::{self, *};
use crate::contracts::change::Verdict::*;

const EXAMPLE_HINT: &str = "if it only refuses made-up strings or numbers, give each such type or \
                            field a valid `#[schemars(example = …)]`";

/// The old version sends, and the new one takes.
pub fn of_old_payloads(gap: GapKind) -> Finding {
    let broken = match gap {
        NeverSent { required: false } => return (Compatible, "is a new optional field".into()),
        Unjudged { why, .. } => return unjudged(why),
        NeverSent { required: true } => "is a new required field, which stored events lack; an \
                                         `Option` or `#[serde(default)]` would be compatible"
            .into(),
        SometimesSent => "is now required, and stored events may lack it".into(),
        UnknownField { .. } => {
            "was removed or renamed; `#[serde(rename)]` can keep the name".into()
        }
        UnknownVariant { read_as: None } => "is a variant that was removed or renamed".into(),
        UnknownVariant { read_as: Some(other) } => {
            format!("is a variant that was removed or renamed, and would be read as `{other}`")
        }
        Stricter(what) => format!("now refuses unknown {what}, which stored events may have"),
        UnknownValue(value) => format!("no longer takes {value}"),
        Narrower { sent, taken } => format!("was narrowed from {sent} to {taken}"),
        Retyped { sent, taken } => format!("changed from {sent} to {taken}"),
    };
    (Breaking, broken)
}

/// The new version sends, and the old one takes.
pub fn of_new_payloads(gap: GapKind) -> Finding {
    let risk = match gap {
        UnknownField { denied: false } => return (Compatible, "is a new field".into()),
        UnknownVariant { read_as: Some(other) } => {
            return (
                Compatible,
                format!("is a new variant, which old consumers read as `{other}`"),
            );
        }
        Stricter(_) => return of_new_reader(gap),
        Unjudged { why, .. } => return unjudged(why),
        NeverSent { .. } => "is no longer written under that name".into(),
        SometimesSent => "may now be left out, and old consumers require it".into(),
        UnknownField { denied: true } => "is a new field, which old consumers refuse".into(),
        UnknownVariant { read_as: None } => "is a new variant, which old consumers refuse".into(),
        UnknownValue(value) => format!("may now be {value}, which old consumers refuse"),
        Narrower { sent, taken } => format!("was widened from {taken} to {sent}"),
        Retyped { sent, taken } => format!("is now written as {sent}, not as {taken}"),
    };
    (UnsafeForOldConsumers, risk)
}

/// The new version reads something that the old one does not. By itself that harms no one.
pub fn of_new_reader(gap: GapKind) -> Finding {
    let change = match gap {
        SometimesSent => "is now optional",
        UnknownField { .. } | UnknownVariant { .. } => "is now read as well",
        _ => "is read more leniently",
    };
    (Compatible, change.into())
}

pub fn of_custom_code(is_new: bool) -> Finding {
    let change = if is_new {
        format!(
            "does not behave as its schema says, as with `deserialize_with` or `try_from`; \
             {EXAMPLE_HINT}"
        )
    } else {
        "did not behave as its schema said, and now does: it has lost custom code, or gained an \
         example, which is harmless"
            .into()
    };
    (CannotJudge, change)
}

/// A change that looks compatible, in a place where the schema is not the whole truth.
pub fn untried(change: &str) -> Finding {
    (
        CannotJudge,
        format!("{change}, in a type that does not behave as its schema says; {EXAMPLE_HINT}"),
    )
}

fn unjudged(why: &str) -> Finding {
    (CannotJudge, format!("changed, and {why}"))
}
