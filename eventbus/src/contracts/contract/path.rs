//! Places in a payload, as a person would write them: `site.tags[]`, `reason::Lost.since`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The default is the payload itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Path(String);

impl Path {
    /// A field, or an item of a tuple.
    pub fn field(&self, name: impl fmt::Display) -> Self {
        self.join(".", name)
    }

    pub fn variant(&self, name: impl fmt::Display) -> Self {
        self.join("::", name)
    }

    /// Each item of a list, or each value of a map.
    pub fn each(&self) -> Self {
        self.join("", "[]")
    }

    pub fn keys(&self) -> Self {
        self.join("", "[key]")
    }

    fn join(&self, separator: &str, step: impl fmt::Display) -> Self {
        let separator = if self.0.is_empty() { "" } else { separator };
        Self(format!("{}{separator}{step}", self.0))
    }

    /// Whether `other` is this place or one inside it.
    pub fn holds(&self, other: &Self) -> bool {
        let is_inside = |rest: &str| rest.is_empty() || rest.starts_with(['.', ':', '[']);
        self.0.is_empty() || other.0.strip_prefix(&self.0).is_some_and(is_inside)
    }

    /// `None` for the payload itself.
    pub fn as_str(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|path| !path.is_empty())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_str() {
            Some(path) => write!(f, "`{path}`"),
            None => f.write_str("the payload"),
        }
    }
}
