//! Tries made-up payloads on an event's real decoder, to learn what its schema leaves out:
//! aliases, `#[serde(other)]`, the type of a map's keys, fields that only look optional, and
//! places where custom code makes the schema untrue.

mod enums;
mod objects;
mod site;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::site::{Decoder, Site};
use super::path::Path;
use super::sample::Sampler;
use super::scalar::Kind;
use super::shape::{Schema, Shape};
use crate::event::Probe;
use crate::event::description::Description;

/// Returns `schema` with what was learned, and the places where no sample bore it out. Each of
/// `names` is tried as an alias of every field and variant. A schema of what is written has no
/// `names`, and learns only the keys of its maps.
pub fn learn(
    probe: &Probe,
    description: Description,
    schema: &Schema,
    names: Option<&BTreeSet<&str>>,
) -> (Schema, BTreeSet<Path>) {
    let sampler = Sampler::new(schema);
    let (learned, unproven) = Default::default();
    let mut trial = Trial { schema, sampler, names, learned, unproven };
    let payload = trial.visit(&schema.payload, &Site::root(&Decoder { probe, description }));
    let mut types = schema.types.clone();
    types.extend(trial.learned);
    (Schema { payload, types }, trial.unproven)
}

struct Trial<'a> {
    schema: &'a Schema,
    sampler: Sampler<'a>,
    names: Option<&'a BTreeSet<&'a str>>,
    /// A named type is tried where it is first met.
    learned: BTreeMap<String, Shape>,
    unproven: BTreeSet<Path>,
}

impl Trial<'_> {
    fn visit(&mut self, shape: &Shape, site: &Site<'_>) -> Shape {
        let samplers = [self.sampler, self.sampler.with_optional_fields()];
        let mut samples = samplers.into_iter().filter_map(|sampler| sampler.sample(shape));
        let Some(sample) = samples.find(|sample| site.takes_as_is(sample)) else {
            self.unproven.insert(site.path.clone());
            return shape.clone();
        };
        match shape {
            Shape::Type(name) => {
                self.named(name, site);
                shape.clone()
            }
            Shape::Nullable(inner) => Shape::Nullable(Box::new(self.visit(inner, site))),
            Shape::List(item) => self.list(item, 1, site),
            Shape::Limited { shape: inner, to } => {
                let shape = match &**inner {
                    Shape::List(_) if to.get("maxItems").is_some_and(|it| it == 0) => {
                        *inner.clone()
                    }
                    Shape::List(item) => {
                        self.list(item, sample.as_array().map_or(0, Vec::len), site)
                    }
                    Shape::Scalar(_) => *inner.clone(),
                    _ => self.visit(inner, site),
                };
                Shape::Limited { shape: Box::new(shape), to: to.clone() }
            }
            Shape::Tuple(items) => {
                let visit = |(at, item)| {
                    let place = |value| {
                        let mut tuple = sample.clone();
                        tuple[at] = value;
                        tuple
                    };
                    self.visit(item, &site.inner(site.path.field(at), Some(&at), &place))
                };
                Shape::Tuple(items.iter().enumerate().map(visit).collect())
            }
            Shape::Map { keys, values } => self.map(keys, values, site),
            Shape::Enum(choice) => Shape::Enum(self.choice(choice, site)),
            Shape::Untagged(shapes) => {
                let site = site.of_any_type();
                Shape::Untagged(shapes.iter().map(|shape| self.visit(shape, &site)).collect())
            }
            Shape::Object(object) => Shape::Object(self.object(object, sample, site)),
            Shape::OneOf(_) | Shape::Opaque(_) | Shape::Scalar(_) => {
                if site.alters(&sample) {
                    self.unproven.insert(site.path.clone());
                }
                shape.clone()
            }
        }
    }

    fn named(&mut self, name: &str, site: &Site<'_>) {
        if let Some(shape) = self.schema.types.get(name)
            && !self.learned.contains_key(name)
        {
            self.learned.insert(name.to_owned(), shape.clone());
            let learned = self.visit(shape, site);
            self.learned.insert(name.to_owned(), learned);
        }
    }

    fn list(&mut self, item: &Shape, length: usize, site: &Site<'_>) -> Shape {
        let place = |value| vec![value; length.max(1)].into();
        Shape::List(Box::new(self.visit(item, &site.inner(site.path.each(), Some(&0), &place))))
    }

    fn map(&mut self, keys: &Shape, values: &Shape, site: &Site<'_>) -> Shape {
        let (keys, key) = match self.sampler.sample(values) {
            Some(value) => self.keys(keys, |key| site.takes(json!({ key: value }))),
            None => (keys.clone(), None),
        };
        let key = key.or_else(|| self.sampler.key(&keys)).unwrap_or_default();
        let place = |value| json!({ &key: value });
        let values = self.visit(values, &site.inner(site.path.each(), Some(&key), &place));
        Shape::Map { keys: Box::new(keys), values: Box::new(values) }
    }

    /// A schema calls every key a string. Returns what they really are, and one that is taken.
    fn keys(&self, declared: &Shape, takes: impl Fn(&str) -> bool) -> (Shape, Option<String>) {
        if takes("key") {
            return (declared.clone(), Some("key".into()));
        }
        let mut integers = Kind::INTEGERS.into_iter();
        let integer = integers.find(|it| takes(&it.2.to_string()) && takes(&it.3.to_string()));
        let formatted = ["uuid", "date", "date-time", "ip"].map(|format| Shape::Limited {
            shape: Box::new(Shape::Scalar(Kind::String.into())),
            to: [("format".to_owned(), Value::from(format))].into(),
        });
        let mut guesses = integer.map(|it| Shape::Scalar(it.0.into())).into_iter().chain(formatted);
        let found = guesses.find(|keys| self.sampler.key(keys).is_some_and(|key| takes(&key)));
        (found.unwrap_or_else(|| declared.clone()), None)
    }

    /// The names that might be aliases in the struct or enum that `sample` is of.
    fn candidates(&self, sample: Value, site: &Site<'_>) -> BTreeSet<String> {
        let Some(names) = self.names else { return BTreeSet::new() };
        names.iter().copied().chain(site.names_read(sample)).map(str::to_owned).collect()
    }

    fn is_of_reading(&self) -> bool {
        self.names.is_some()
    }
}
