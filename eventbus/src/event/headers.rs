//! Text that travels with an event, outside its contract.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

const LONGEST_NAME: usize = 255;

/// A CloudEvents attribute that has no field of its own is kept as a header with this prefix.
pub(crate) const ATTRIBUTE: &str = "ce_";

/// An event without headers has no allocation for them.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Headers(Option<Arc<BTreeMap<String, String>>>);

impl Headers {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.as_ref()?.get(name).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|all| all.iter()).map(|(name, value)| (&**name, &**value))
    }

    pub fn set(&mut self, name: String, value: String) {
        Arc::make_mut(self.0.get_or_insert_default()).insert(name, value);
    }

    /// Those with these names.
    pub fn only(&self, names: &[String]) -> Self {
        let mut kept = Self::default();
        for (name, value) in names.iter().filter_map(|name| Some((name, self.get(name)?))) {
            kept.set(name.clone(), value.to_owned());
        }
        kept
    }

    /// Of their names and values together.
    pub fn bytes(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.len()).sum()
    }

    /// The stored form.
    #[cfg(sql)]
    pub fn to_json(&self) -> Option<String> {
        serde_json::to_string(self.0.as_deref()?).ok()
    }

    /// Rows from before format 2 have empty text.
    #[cfg(sql)]
    pub fn from_json(json: Option<&str>) -> serde_json::Result<Self> {
        let stored = json.filter(|it| !it.is_empty()).map(serde_json::from_str).transpose()?;
        Ok(Self(stored.map(Arc::new)))
    }
}

/// Why a header cannot have this name. PostgreSQL's `publish` function has the same rules.
pub(crate) fn mistake_in_name(name: &str) -> Option<String> {
    if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(|it| it.is_ascii_graphic()) {
        let start = &name[..name.floor_char_boundary(LONGEST_NAME)];
        return Some(format!(
            "the header name {start:?} is not 1 to {LONGEST_NAME} ASCII characters without spaces"
        ));
    }
    is_reserved(name)
        .then(|| format!("the header name {name:?} is reserved for the envelope; choose another"))
}

/// Whether CloudEvents or W3C trace context use the name. Every engine refuses these, so that a
/// program can change its engine.
pub(crate) fn is_reserved(name: &str) -> bool {
    name.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(ATTRIBUTE))
        || ["content-type", "traceparent", "tracestate"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(name))
}

impl fmt::Debug for Headers {
    // Like payloads, their values stay out of logs.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(name, _)| name)).finish()
    }
}
