//! What trial shows of a struct: its aliases, and which fields it really needs.

use serde_json::{Value, json};

use super::Trial;
use super::site::Site;
use crate::contracts::contract::sample::joined;
use crate::contracts::contract::shape::{Field, Object};

impl Trial<'_> {
    /// `least` is a sample that the site takes.
    pub(super) fn object(&mut self, object: &Object, least: Value, site: &Site<'_>) -> Object {
        let full = self.filled(object, least, site);
        let mut learned = object.clone();
        for (name, field) in &mut learned.fields {
            let place = |value| with(&full, name, value);
            let shape =
                self.visit(field.shape(), &site.inner(site.path.field(name), Some(name), &place));
            let required =
                field.is_required() || self.is_of_reading() && is_missed(&full, name, site);
            *field = Field::new(shape, required);
        }
        for alias in self.candidates(full.clone(), site) {
            // Serde refuses a field that comes under two of its names, and takes it under either.
            if object.fields.contains_key(&alias) || site.takes(with(&full, &alias, Value::Null)) {
                continue;
            }
            let aliased = learned.fields.iter_mut().find(|(name, _)| {
                full.get(name)
                    .map(|value| with(&full, &alias, value.clone()))
                    .is_some_and(|twice| site.takes(without(&twice, name)) && !site.takes(twice))
            });
            if let Some((_, field)) = aliased {
                field.aliases.insert(alias);
            }
        }
        for part in &mut learned.flattened {
            let own = self.sampler.sample(part).unwrap_or_default();
            let own = own.as_object().into_iter().flat_map(|members| members.keys());
            let rest = own.fold(full.clone(), |rest, name| without(&rest, name));
            let place = |members| joined(rest.clone(), members);
            *part = self.visit(part, &site.inner(site.path.clone(), None, &place));
        }
        learned
    }

    /// `sample`, with each further field whose own sample the site takes.
    fn filled(&self, object: &Object, sample: Value, site: &Site<'_>) -> Value {
        object.fields.iter().fold(sample, |sample, (name, field)| {
            let more = self.sampler.sample(field.shape()).map(|value| with(&sample, name, value));
            more.filter(|more| site.takes(more.clone())).unwrap_or(sample)
        })
    }
}

/// Whether leaving the field out fails, or costs other fields too, as it does in a flattened
/// `Option` of a struct.
fn is_missed(full: &Value, name: &str, site: &Site<'_>) -> bool {
    let Some(lessened) = site.echo(without(full, name)) else { return true };
    let Some(Value::Object(whole)) = site.echo(full.clone()) else { return false };
    let mut others = whole.keys().filter(|other| *other != name && full.get(other).is_some());
    !lessened.is_null() && others.any(|other| lessened.get(other).is_none())
}

fn with(object: &Value, name: &str, value: Value) -> Value {
    joined(object.clone(), json!({ name: value }))
}

fn without(object: &Value, name: &str) -> Value {
    let mut object = object.clone();
    object.as_object_mut().and_then(|members| members.remove(name));
    object
}
