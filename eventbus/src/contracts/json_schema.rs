//! Finding one's way in the JSON Schemas that schemars makes.

use std::collections::BTreeMap;

use schemars::transform::transform_subschemas;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

/// The named types of a generator. A type's name here is the end of a `$ref` to it.
pub struct Definitions {
    prefix: String,
    schemas: Schema,
}

impl Definitions {
    pub fn of(generator: &mut SchemaGenerator) -> Self {
        let prefix = format!("#{}/", generator.settings().definitions_path);
        Self { prefix, schemas: generator.take_definitions(true).into() }
    }

    /// The name and the schema of the type that a `$ref` stands for.
    pub fn find<'a>(&'a self, reference: &'a str) -> Option<(&'a str, &'a Value)> {
        let name = reference.strip_prefix(&self.prefix)?;
        Some((name, self.schemas.pointer(&format!("#/{name}"))?))
    }

    /// The types that `schema` refers to, directly or through others.
    pub fn reached_from<'a>(&'a self, schema: &'a Value) -> BTreeMap<&'a str, &'a Value> {
        let (mut reached, mut left) = (BTreeMap::new(), references(schema));
        while let Some(reference) = left.pop() {
            if let Some((name, schema)) = self.find(reference)
                && reached.insert(name, schema).is_none()
            {
                left.extend(references(schema));
            }
        }
        reached
    }

    /// `schema` with the types that it refers to, and without annotations.
    pub fn standalone(&self, schema: &Value) -> Value {
        let plain = |schema: &Value| {
            edited(schema, |keywords| keywords.retain(|keyword, _| !is_annotation(keyword)))
        };
        let types = self.reached_from(schema).into_iter();
        let types: Map<_, _> = types.map(|(name, it)| (name.to_owned(), plain(it))).collect();
        json!({ "schema": plain(schema), "types": types })
    }
}

/// Whether a keyword only describes values, and excludes none.
pub fn is_annotation(keyword: &str) -> bool {
    let standard =
        ["$comment", "default", "deprecated", "description", "examples", "readOnly", "title"];
    standard.contains(&keyword) || keyword == "writeOnly" || keyword.starts_with("x-")
}

pub fn references(schema: &Value) -> Vec<&str> {
    match schema {
        Value::Array(items) => items.iter().flat_map(references).collect(),
        Value::Object(members) => {
            let own = members.get("$ref").and_then(Value::as_str);
            members.values().flat_map(references).chain(own).collect()
        }
        _ => Vec::new(),
    }
}

/// A copy in which `edit` has seen the keywords of the schema and of each schema within it.
pub fn edited(schema: &Value, edit: impl Fn(&mut Map<String, Value>)) -> Value {
    fn visit(schema: &mut Schema, edit: &dyn Fn(&mut Map<String, Value>)) {
        schema.as_object_mut().map(edit);
        transform_subschemas(&mut |inner: &mut Schema| visit(inner, edit), schema);
    }
    let mut copy = schema.clone();
    if let Ok(schema) = <&mut Schema>::try_from(&mut copy) {
        visit(schema, &edit);
    }
    copy
}
