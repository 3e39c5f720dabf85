//! Serde reads an untagged enum as the first alternative that decodes, so a change can be judged
//! only where it is clear which one that is.

use std::slice;

use serde_json::Value;

use super::gap::GapKind;
use super::walk::Walk;
use crate::contracts::contract::path::Path;
use crate::contracts::contract::scalar::Kind;
use crate::contracts::contract::shape::{Schema, Shape};

impl<'a> Walk<'a> {
    pub(super) fn untagged(&mut self, sent: &'a Shape, taken: &'a Shape, path: &Path) {
        let (all_sent, all_taken) = (alternatives(sent), alternatives(taken));
        let mut pairs = all_sent.iter().zip(all_taken);
        if all_sent.len() == all_taken.len() && pairs.all(|(a, b)| self.aside(a, b).is_empty()) {
            return;
        }
        for one in all_sent {
            let readers: Vec<_> = all_taken.iter().filter(|it| self.may_read(one, it)).collect();
            match readers[..] {
                [] => self.note(path, GapKind::UnknownValue(one.to_string())),
                [reader] => self.shapes(one, reader, path),
                _ => {
                    let why = "several of its alternatives can read the same JSON";
                    self.give_up(path, why, sent, taken);
                }
            }
        }
    }

    pub(super) fn takes_null(&self, taken: &Shape) -> bool {
        json_types(self.taker, taken, 0) & NULL != 0
    }

    fn may_read(&self, sent: &Shape, taken: &Shape) -> bool {
        let (sent, taken) = (self.sender.resolve(sent), self.taker.resolve(taken));
        let (Shape::Object(sent), Shape::Object(taken)) = (sent, taken) else {
            return json_types(self.sender, sent, 0) & json_types(self.taker, taken, 0) != 0;
        };
        let mut required = taken.fields.iter().filter(|(_, field)| field.is_required());
        !sent.flattened.is_empty()
            || required.all(|(name, field)| {
                field.aliases.iter().chain([name]).any(|name| sent.reader_of(name).is_some())
            })
    }
}

fn alternatives(shape: &Shape) -> &[Shape] {
    match shape {
        Shape::Untagged(shapes) => shapes,
        shape => slice::from_ref(shape),
    }
}

const NULL: u8 = 1;
const BOOL: u8 = 1 << 1;
const NUMBER: u8 = 1 << 2;
const STRING: u8 = 1 << 3;
const ARRAY: u8 = 1 << 4;
const OBJECT: u8 = 1 << 5;
const ALL: u8 = u8::MAX;

/// The types of JSON that a shape can be, as a set of bits.
fn json_types(schema: &Schema, shape: &Shape, names_followed: usize) -> u8 {
    let of = |shape| json_types(schema, shape, names_followed);
    match shape {
        Shape::Type(name) => match schema.types.get(name) {
            Some(_) if names_followed > schema.types.len() => 0,
            Some(shape) => json_types(schema, shape, names_followed + 1),
            None => ALL,
        },
        Shape::Nullable(shape) => NULL | of(shape),
        Shape::Limited { shape, .. } => of(shape),
        Shape::Untagged(shapes) => shapes.iter().fold(0, |all, shape| all | of(shape)),
        Shape::List(_) | Shape::Tuple(_) => ARRAY,
        Shape::Map { .. } | Shape::Object(_) => OBJECT,
        Shape::Enum(choice) => choice.variants.values().fold(0, |all, variant| {
            all | if choice.tag.is_none() && variant.holds.is_none() { STRING } else { OBJECT }
        }),
        Shape::OneOf(values) if values.iter().all(Value::is_number) => NUMBER,
        Shape::OneOf(values) if !values.contains(&Value::Null) => ALL & !NULL,
        Shape::OneOf(_) | Shape::Opaque(_) => ALL,
        Shape::Scalar(scalar) => match scalar.kind {
            Kind::Any => ALL,
            Kind::Null => NULL,
            Kind::Bool => BOOL,
            Kind::String => STRING,
            _ => NUMBER,
        },
    }
}
