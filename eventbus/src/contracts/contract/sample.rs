//! Makes up JSON of a given shape.

use serde_json::{Map, Value, json};

use super::scalar::{Kind, Scalar};
use super::shape::{Enum, Object, Rules, Schema, Shape};

/// Longer strings and lists are not made up, whatever the schema demands.
const LONGEST: u64 = 4096;

const FORMATS: [(&str, &str); 14] = [
    ("date", "2001-02-03"),
    ("date-time", "2001-02-03T04:05:06Z"),
    ("duration", "PT1S"),
    ("email", "someone@example.com"),
    ("hostname", "example.com"),
    ("ip", "192.0.2.1"),
    ("ipv4", "192.0.2.1"),
    ("ipv6", "2001:db8::1"),
    ("partial-date-time", "2001-02-03T04:05:06"),
    ("partial-time", "04:05:06"),
    ("time", "04:05:06Z"),
    ("uri", "https://example.com/"),
    ("uuid", "00000000-0000-7000-8000-000000000001"),
    ("zoned-date-time", "2001-02-03T04:05:06+00:00[UTC]"),
];

#[derive(Clone, Copy)]
pub struct Sampler<'a> {
    schema: &'a Schema,
    /// The named types whose samples are being made. A sample must not need one of them again.
    within: &'a [&'a str],
    optional_fields: bool,
}

impl<'a> Sampler<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, within: &[], optional_fields: false }
    }

    pub fn with_optional_fields(self) -> Self {
        Self { optional_fields: true, ..self }
    }

    /// A value with no more in it than the shape demands, and not null if it can be helped.
    pub fn sample(self, shape: &Shape) -> Option<Value> {
        match shape {
            Shape::Type(name) if self.within.contains(&name.as_str()) => None,
            Shape::Type(name) => {
                let within = [self.within, &[name]].concat();
                Sampler { within: &within, ..self }.sample(self.schema.types.get(name)?)
            }
            Shape::Nullable(shape) => self.sample(shape).or(Some(Value::Null)),
            Shape::List(_) => Some(json!([])),
            Shape::Tuple(items) => items.iter().map(|item| self.sample(item)).collect(),
            Shape::Map { .. } => Some(json!({})),
            Shape::Enum(choice) => choice
                .variants
                .iter()
                .find_map(|(name, variant)| self.variant(choice, name, variant.holds.as_ref())),
            Shape::Untagged(shapes) => shapes.iter().find_map(|shape| self.sample(shape)),
            Shape::OneOf(values) => values.first().cloned(),
            Shape::Limited { shape, to } => self.limited(shape, to),
            Shape::Opaque(_) => None,
            Shape::Scalar(Scalar { example: Some(example), .. }) => Some(example.clone()),
            Shape::Scalar(scalar) => Some(match scalar.kind {
                Kind::Any => json!({}),
                Kind::Null => Value::Null,
                Kind::Bool => true.into(),
                // It also passes for a number, a decimal and a character.
                Kind::String => "1".into(),
                _ => 1.into(),
            }),
            Shape::Object(object) => self.members(object).map(Value::Object),
        }
    }

    /// The fields, and the members of what is flattened.
    fn members(self, object: &Object) -> Option<Map<String, Value>> {
        let mut members = Map::new();
        for (name, field) in &object.fields {
            let value = match field.is_required() {
                true => Some(self.sample(field.shape())?),
                // Only one level deep, since types that refer to each other have many paths.
                false if self.optional_fields => {
                    Self { optional_fields: false, ..self }.sample(field.shape())
                }
                false => None,
            };
            members.extend(value.map(|value| (name.clone(), value)));
        }
        for part in &object.flattened {
            members.extend(self.sample(part)?.as_object()?.clone());
        }
        Some(members)
    }

    fn variant(self, choice: &Enum, name: &str, holds: Option<&Shape>) -> Option<Value> {
        let held = holds.map_or(Some(None), |shape| self.sample(shape).map(Some))?;
        Some(variant(choice, name, held))
    }

    pub fn key(self, keys: &Shape) -> Option<String> {
        let key = self.sample(keys)?;
        Some(key.as_str().map_or_else(|| key.to_string(), str::to_owned))
    }

    fn limited(self, shape: &Shape, rules: &Rules) -> Option<Value> {
        let least = |rule: &str| rules.get(rule).and_then(Value::as_u64).map(|it| it.min(LONGEST));
        let format = FORMATS.iter().find(|it| rules.get("format").is_some_and(|is| is == it.0));
        let made_to_fit = match shape {
            Shape::Scalar(Scalar { example: Some(_), .. }) => None,
            Shape::Scalar(Scalar { kind: Kind::String, .. }) => format
                .map(|(_, sample)| Value::from(*sample))
                .or_else(|| Some("1".repeat(least("minLength")? as usize).into())),
            Shape::Scalar(_) => rules.get("minimum").or(rules.get("maximum")).cloned(),
            Shape::List(item) => match least("minItems") {
                Some(count @ 1..) => Some(vec![self.sample(item)?; count as usize].into()),
                _ => None,
            },
            _ => None,
        };
        made_to_fit.or_else(|| self.sample(shape))
    }
}

/// The JSON of the variant called `name`, around what it holds.
pub fn variant(choice: &Enum, name: &str, held: Option<Value>) -> Value {
    match (&choice.tag, held) {
        (None, None) => name.into(),
        (None, Some(held)) => json!({ name: held }),
        (Some(tag), held) => joined(json!({ tag: name }), held.unwrap_or_default()),
    }
}

/// One object with the members of both.
pub fn joined(mut object: Value, more: Value) -> Value {
    if let (Some(members), Value::Object(more)) = (object.as_object_mut(), more) {
        members.extend(more);
    }
    object
}
