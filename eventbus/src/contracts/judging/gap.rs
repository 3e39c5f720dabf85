//! One way in which a payload that is sent can fail to arrive whole.

use crate::contracts::contract::path::Path;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub path: Path,
    pub kind: GapKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GapKind {
    /// The reader has a field that is never sent.
    NeverSent {
        required: bool,
    },
    /// The reader requires a field that is not always sent.
    SometimesSent,
    /// The reader has no such field. It may refuse the payload for that.
    UnknownField {
        denied: bool,
    },
    /// The reader has no such variant. It may read it as another.
    UnknownVariant {
        read_as: Option<String>,
    },
    /// The reader has no room for this value, or for this alternative of an untagged enum.
    UnknownValue(String),
    /// The sender's own reader lets these pass, unknown fields or variants, and this one does not.
    Stricter(&'static str),
    /// The reader takes only some of the values that are sent.
    Narrower {
        sent: String,
        taken: String,
    },
    Retyped {
        sent: String,
        taken: String,
    },
    /// `about` tells one such gap from another at the same place.
    Unjudged {
        why: &'static str,
        about: String,
    },
}
