//! The forms that a payload's JSON can take. Their serde form is the lock file's.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scalar::Scalar;

/// A payload, and the named types that it refers to.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schema {
    pub payload: Shape,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub types: BTreeMap<String, Shape>,
}

impl Schema {
    /// What `shape` stands for, if it is a name. A name that leads nowhere stays a name.
    pub fn resolve<'a>(&'a self, shape: &'a Shape) -> &'a Shape {
        let follow = |shape: &&Shape| match shape {
            Shape::Type(name) => self.types.get(name),
            _ => None,
        };
        let chain = std::iter::successors(Some(shape), follow);
        chain.take(self.types.len() + 1).last().unwrap_or(shape)
    }

    /// Each name of a field or a variant, aliases included.
    pub fn names(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for shape in self.shapes() {
            if let Shape::Object(object) = shape {
                let fields = object.fields.iter();
                names.extend(fields.flat_map(|(name, field)| field.aliases.iter().chain([name])));
            } else if let Shape::Enum(choice) = shape {
                let variants = choice.variants.iter();
                names.extend(variants.flat_map(|(name, it)| it.aliases.iter().chain([name])));
            }
        }
        names.into_iter().map(String::as_str).collect()
    }

    /// Every shape in it, at any depth.
    pub fn shapes(&self) -> impl Iterator<Item = &Shape> {
        let mut left: Vec<_> = self.types.values().chain([&self.payload]).collect();
        std::iter::from_fn(move || left.pop().inspect(|shape| left.extend(shape.parts())))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Shape {
    /// One of [`Schema::types`].
    Type(String),
    Nullable(Box<Shape>),
    List(Box<Shape>),
    Tuple(Vec<Shape>),
    Map {
        keys: Box<Shape>,
        values: Box<Shape>,
    },
    Enum(Enum),
    /// The first of these that decodes.
    Untagged(Vec<Shape>),
    /// One of these values, not all of them strings.
    OneOf(Vec<Value>),
    /// Those values of `shape` that meet some keywords of JSON Schema, such as `format`.
    Limited {
        shape: Box<Shape>,
        to: Rules,
    },
    /// A JSON Schema that is beyond the gate, with all that it refers to. It can only be found
    /// equal to itself.
    Opaque(Value),
    #[serde(untagged)]
    Scalar(Scalar),
    #[serde(untagged)]
    Object(Object),
}

pub type Rules = BTreeMap<String, Value>;

impl Shape {
    fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Type(_) | Self::OneOf(_) | Self::Opaque(_) | Self::Scalar(_) => Vec::new(),
            Self::Nullable(shape) | Self::List(shape) | Self::Limited { shape, .. } => vec![shape],
            Self::Tuple(shapes) | Self::Untagged(shapes) => shapes.iter().collect(),
            Self::Map { keys, values } => vec![keys, values],
            Self::Enum(choice) => choice.variants.values().flat_map(|it| &it.holds).collect(),
            Self::Object(object) => {
                object.fields.values().map(Field::shape).chain(&object.flattened).collect()
            }
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Type(name) => f.write_str(name),
            Self::Nullable(shape) => write!(f, "{shape} or null"),
            Self::List(item) => write!(f, "a list of {item}"),
            Self::Tuple(items) => write!(f, "a tuple of {}", items.len()),
            Self::Map { keys, values } => write!(f, "a map from {keys} to {values}"),
            Self::Enum(Enum { tag: Some(tag), .. }) => write!(f, "an enum tagged by `{tag}`"),
            Self::Enum(_) => f.write_str("an enum"),
            Self::Untagged(_) => f.write_str("an untagged enum"),
            Self::OneOf(values) => write!(f, "one of {}", Value::from(&values[..])),
            Self::Limited { shape, to } => {
                let rules: Vec<_> = to.iter().map(|(rule, is)| format!("{rule} {is}")).collect();
                write!(f, "{shape} ({})", rules.join(", "))
            }
            Self::Opaque(_) => f.write_str("a schema that the gate cannot follow"),
            Self::Scalar(scalar) => scalar.kind.fmt(f),
            Self::Object(object) => {
                let names: Vec<_> = object.fields.keys().map(String::as_str).collect();
                write!(f, "{{{}}}", names.join(", "))
            }
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Object {
    pub fields: BTreeMap<String, Field>,
    /// Enums and maps whose members sit beside the fields. A flattened struct's are in `fields`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flattened: Vec<Shape>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deny_unknown_fields: bool,
}

impl Object {
    /// The field that reads `name`, with its own name.
    pub fn reader_of(&self, name: &str) -> Option<(&String, &Field)> {
        let by_alias = || self.fields.iter().find(|(_, field)| field.aliases.contains(name));
        self.fields.get_key_value(name).or_else(by_alias)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    #[serde(flatten)]
    pub presence: Presence,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub aliases: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Required(Shape),
    Optional(Shape),
}

impl Field {
    pub fn new(shape: Shape, required: bool) -> Self {
        let presence = if required { Presence::Required(shape) } else { Presence::Optional(shape) };
        Self { presence, aliases: BTreeSet::new() }
    }

    pub fn shape(&self) -> &Shape {
        let (Presence::Required(shape) | Presence::Optional(shape)) = &self.presence;
        shape
    }

    pub fn is_required(&self) -> bool {
        matches!(self.presence, Presence::Required(_))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Enum {
    /// The field that names the variant. Without one, the name is the value or its only key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    pub variants: BTreeMap<String, Variant>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other: Option<Other>,
}

impl Enum {
    pub fn reader_of(&self, name: &str) -> Option<&Variant> {
        let by_alias = || self.variants.values().find(|variant| variant.aliases.contains(name));
        self.variants.get(name).or_else(by_alias)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    /// Under a tag, the members beside it. `None` for a unit variant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holds: Option<Shape>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub aliases: BTreeSet<String>,
}

/// The `#[serde(other)]` variant, which unknown ones are read as.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Other {
    pub variant: String,
    /// Otherwise it stands in for unit variants only.
    pub ignores_data: bool,
}
