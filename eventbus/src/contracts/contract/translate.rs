//! From the JSON Schema that schemars makes to a [`Schema`]. Whatever is not understood whole
//! becomes [`Shape::Opaque`].

use std::collections::BTreeMap;

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::scalar::{Kind, Scalar};
use super::shape::{Enum, Field, Object, Rules, Schema, Shape, Variant};
use crate::contracts::json_schema::{self, Definitions};

/// Keywords that each exclude some values, whatever stands beside them.
const RULES: [&str; 15] = [
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "not",
    "pattern",
    "uniqueItems",
];

type Keywords = Map<String, Value>;

pub fn translate(
    describe: fn(&mut SchemaGenerator) -> schemars::Schema,
    settings: SchemaSettings,
) -> Schema {
    let mut generator = settings.into_generator();
    let root = describe(&mut generator).to_value();
    let definitions = Definitions::of(&mut generator);
    let translator = Translator(&definitions);
    let types = definitions.reached_from(&root).into_iter();
    let types = types.map(|(name, schema)| (name.to_owned(), translator.shape(schema))).collect();
    let mut schema = Schema { payload: translator.shape(&root), types };

    // The name of the event's own type is no part of its contract.
    if let Shape::Type(own) = &schema.payload
        && schema.shapes().filter(|it| matches!(it, Shape::Type(name) if name == own)).count() == 1
        && let Some(payload) = schema.types.remove(own)
    {
        schema.payload = payload;
    }
    schema
}

struct Translator<'a>(&'a Definitions);

impl Translator<'_> {
    fn shape(&self, schema: &Value) -> Shape {
        let understood = match schema {
            Value::Bool(true) => Some(Shape::Scalar(Kind::Any.into())),
            Value::Object(keywords) => self.understand(keywords.clone()),
            _ => None,
        };
        understood.unwrap_or_else(|| Shape::Opaque(self.0.standalone(schema)))
    }

    fn shapes(&self, schemas: &Value) -> Option<Vec<Shape>> {
        Some(schemas.as_array()?.iter().map(|schema| self.shape(schema)).collect())
    }

    /// Each step removes the keywords that it has taken into account. None may be left.
    fn understand(&self, mut keywords: Keywords) -> Option<Shape> {
        if let Some(Value::Array(types)) = keywords.get("type") {
            return any_of(types.iter().map(|it| self.as_type(keywords.clone(), it)).collect());
        }
        let example = keywords.get("examples").and_then(|all| all.get(0)).cloned();
        keywords.retain(|keyword, _| !json_schema::is_annotation(keyword));
        let json_type = keywords.remove("type");
        let constant = keywords.remove("const").map(|value| json!([value]));

        let shape = if let Some(values) = constant.or_else(|| keywords.remove("enum")) {
            constants(values.as_array()?)
        } else if let Some(json_type) = json_type {
            match json_type.as_str()? {
                "object" => self.object(&mut keywords)?,
                "array" => self.array(&mut keywords)?,
                scalar => Shape::Scalar(Scalar { kind: kind(scalar, &mut keywords)?, example }),
            }
        } else {
            let mut parts = self.combined(&mut keywords)?;
            let only = parts.pop().unwrap_or(Shape::Scalar(Scalar { kind: Kind::Any, example }));
            return (parts.is_empty() && keywords.is_empty()).then_some(only);
        };

        let is_rule = |(keyword, is): (&String, &Value)| {
            RULES.contains(&keyword.as_str()) && json_schema::references(is).is_empty()
        };
        if !keywords.iter().all(is_rule) {
            return None;
        }
        let to: Rules = keywords.into_iter().collect();
        Some(if to.is_empty() { shape } else { Shape::Limited { shape: Box::new(shape), to } })
    }

    /// The part of a schema of several types that is of one of them.
    fn as_type(&self, mut keywords: Keywords, json_type: &Value) -> Shape {
        if json_type == "null" {
            return Shape::Scalar(Kind::Null.into());
        }
        if let Some(Value::Array(values)) = keywords.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        keywords.insert("type".into(), json_type.clone());
        self.shape(&keywords.into())
    }

    /// The shapes that the value must all have.
    fn combined(&self, keywords: &mut Keywords) -> Option<Vec<Shape>> {
        let mut parts = Vec::new();
        if let Some(reference) = keywords.remove("$ref") {
            parts.push(Shape::Type(self.0.find(reference.as_str()?)?.0.to_owned()));
        }
        if let Some(all) = keywords.remove("allOf") {
            parts.extend(self.shapes(&all)?);
        }
        if let Some(variants) = keywords.remove("oneOf") {
            let variants = self.shapes(&variants)?;
            let choice = internally_tagged(&variants).or_else(|| externally_tagged(&variants));
            parts.push(choice.map_or(Shape::Untagged(variants), Shape::Enum));
        }
        if let Some(alternatives) = keywords.remove("anyOf") {
            parts.push(any_of(self.shapes(&alternatives)?)?);
        }
        Some(parts)
    }

    fn array(&self, keywords: &mut Keywords) -> Option<Shape> {
        let Some(items) = keywords.remove("prefixItems") else {
            let item = keywords.remove("items").unwrap_or(true.into());
            return Some(Shape::List(Box::new(self.shape(&item))));
        };
        let items = self.shapes(&items)?;
        let mut is_exact = |bound| keywords.remove(bound).is_some_and(|it| it == items.len());
        (is_exact("minItems") && is_exact("maxItems")).then_some(Shape::Tuple(items))
    }

    fn object(&self, keywords: &mut Keywords) -> Option<Shape> {
        let mut object = Object { flattened: self.combined(keywords)?, ..Object::default() };
        let (properties, required) = (keywords.remove("properties"), keywords.remove("required"));
        let required = required.as_ref().map_or(Some(&[][..]), |it| Some(it.as_array()?))?;
        for (name, schema) in properties.unwrap_or(json!({})).as_object()? {
            let field = Field::new(self.shape(schema), required.iter().any(|it| it == name));
            object.fields.insert(name.clone(), field);
        }
        if !required.iter().all(|it| it.as_str().is_some_and(|it| object.fields.contains_key(it))) {
            return None;
        }

        let others = keywords.remove("additionalProperties");
        let Some(others) = others else { return Some(Shape::Object(object)) };
        let mut keys = Shape::Scalar(Kind::String.into());
        let values = match keywords.remove("patternProperties") {
            _ if !object.flattened.is_empty() => return None,
            None if others == false => {
                return Some(Shape::Object(Object { deny_unknown_fields: true, ..object }));
            }
            None => self.shape(&others),
            Some(Value::Object(patterns)) if others == false && patterns.len() == 1 => {
                let (pattern, values) = patterns.into_iter().next()?;
                let to = [("pattern".to_owned(), pattern.into())].into();
                keys = Shape::Limited { shape: Box::new(keys), to };
                self.shape(&values)
            }
            Some(_) => return None,
        };
        let map = Shape::Map { keys: Box::new(keys), values: Box::new(values) };
        if object.fields.is_empty() {
            return Some(map);
        }
        Some(Shape::Object(Object { flattened: vec![map], ..object }))
    }
}

/// Also removes the bounds that the kind implies.
fn kind(json_type: &str, keywords: &mut Keywords) -> Option<Kind> {
    let sized = keywords.get("format").and_then(Value::as_str).and_then(Kind::of_format);
    let kind = match (json_type, sized) {
        ("null", _) => Kind::Null,
        ("boolean", _) => Kind::Bool,
        ("string", _) => Kind::String,
        ("integer" | "number", Some(sized)) => keywords.remove("format").map(|_| sized)?,
        ("integer", None) => Kind::Integer,
        ("number", None) => Kind::Number,
        _ => return None,
    };
    if let Some((least, greatest)) = kind.range() {
        keywords.retain(|keyword, bound| match keyword.as_str() {
            "minimum" => bound.as_i64().map(i128::from) != Some(least),
            "maximum" => bound.as_u64().map(u128::from) != Some(greatest),
            _ => true,
        });
    }
    Some(kind)
}

fn constants(values: &[Value]) -> Shape {
    let unit = |value: &Value| Some((value.as_str()?.to_owned(), Variant::default()));
    match values.iter().map(unit).collect() {
        Some(variants) => Shape::Enum(Enum { variants, ..Enum::default() }),
        None => Shape::OneOf(values.to_vec()),
    }
}

fn any_of(mut alternatives: Vec<Shape>) -> Option<Shape> {
    let is_null = |it: &Shape| matches!(it, Shape::Scalar(Scalar { kind: Kind::Null, .. }));
    let nullable = alternatives.len() > 1 && alternatives.pop_if(|last| is_null(last)).is_some();
    let shape = match alternatives.len() {
        0 | 1 => alternatives.pop()?,
        _ => Shape::Untagged(alternatives),
    };
    Some(if nullable { Shape::Nullable(Box::new(shape)) } else { shape })
}

/// Objects that one field tells apart. An adjacently tagged enum's content is one more field.
fn internally_tagged(alternatives: &[Shape]) -> Option<Enum> {
    let variant = |tag: &str, shape: &Shape| {
        let Shape::Object(mut object) = shape.clone() else { return None };
        let field = object.fields.remove(tag).filter(Field::is_required)?;
        let Shape::Enum(Enum { variants, tag: None, .. }) = field.shape() else { return None };
        let (name, _) = variants.first_key_value().filter(|_| variants.len() == 1)?;
        let is_bare = object.fields.is_empty() && !object.deny_unknown_fields;
        let holds = match object.flattened.len() {
            0 | 1 if is_bare => object.flattened.pop(),
            _ => Some(Shape::Object(object)),
        };
        Some((name.clone(), Variant { holds, ..Variant::default() }))
    };
    let Shape::Object(first) = alternatives.first()? else { return None };
    first.fields.keys().find_map(|tag| {
        let variants: BTreeMap<_, _> =
            alternatives.iter().map(|shape| variant(tag, shape)).collect::<Option<_>>()?;
        let choice = Enum { tag: Some(tag.clone()), variants, other: None };
        (choice.variants.len() == alternatives.len()).then_some(choice)
    })
}

/// Bare names, and objects whose only key is a name.
fn externally_tagged(alternatives: &[Shape]) -> Option<Enum> {
    let mut variants = Vec::new();
    for shape in alternatives {
        match shape {
            Shape::Enum(Enum { tag: None, variants: units, .. }) => variants.extend(units.clone()),
            Shape::Object(object) if object.fields.len() == 1 && object.flattened.is_empty() => {
                let (name, field) = object.fields.iter().find(|(_, it)| it.is_required())?;
                let holds = Some(field.shape().clone());
                variants.push((name.clone(), Variant { holds, ..Variant::default() }));
            }
            _ => return None,
        }
    }
    let count = variants.len();
    let choice = Enum { variants: variants.into_iter().collect(), ..Enum::default() };
    (choice.variants.len() == count).then_some(choice)
}
