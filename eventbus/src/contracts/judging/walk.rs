//! Finds the gaps between what one schema can send and what another takes.

use std::collections::HashSet;

use super::gap::{Gap, GapKind};
use super::rules;
use crate::contracts::contract::path::Path;
use crate::contracts::contract::scalar::Kind;
use crate::contracts::contract::shape::{Enum, Field, Object, Rules, Schema, Shape};

pub fn gaps(sender: &Schema, taker: &Schema) -> Vec<Gap> {
    let mut walk = Walk { sender, taker, seen: HashSet::new(), gaps: Vec::new() };
    walk.shapes(&sender.payload, &taker.payload, &Path::default());
    walk.gaps
}

pub(super) struct Walk<'a> {
    pub sender: &'a Schema,
    pub taker: &'a Schema,
    /// Each pair is compared where it is first met, which also ends recursion.
    pub seen: HashSet<(*const Shape, *const Shape)>,
    pub gaps: Vec<Gap>,
}

impl<'a> Walk<'a> {
    pub fn note(&mut self, path: &Path, kind: GapKind) {
        self.gaps.push(Gap { path: path.clone(), kind });
    }

    pub fn give_up(&mut self, path: &Path, why: &'static str, sent: &Shape, taken: &Shape) {
        let about = serde_json::json!([sent, taken]).to_string();
        self.note(path, GapKind::Unjudged { why, about });
    }

    pub fn shapes(&mut self, sent: &'a Shape, taken: &'a Shape, path: &Path) {
        use Shape::*;
        let (sent, taken) = (self.sender.resolve(sent), self.taker.resolve(taken));
        if !self.seen.insert((sent, taken)) {
            return;
        }
        let is = |shape: &Shape, kind| matches!(shape, Scalar(scalar) if scalar.kind == kind);
        let narrower = || GapKind::Narrower { sent: sent.to_string(), taken: taken.to_string() };
        let retyped = || GapKind::Retyped { sent: sent.to_string(), taken: taken.to_string() };
        match (sent, taken) {
            _ if is(taken, Kind::Any) => {}
            (Opaque(sent), Opaque(taken)) if sent == taken => {}
            (Opaque(_) | Type(_), _) | (_, Opaque(_) | Type(_)) => {
                self.give_up(
                    path,
                    "its schema is of a form that the gate cannot follow",
                    sent,
                    taken,
                );
            }
            _ if is(sent, Kind::Any) => self.note(path, narrower()),

            (Nullable(sent), _) => {
                if !self.takes_null(taken) {
                    self.note(path, GapKind::UnknownValue("null".into()));
                }
                self.shapes(sent, taken, path);
            }
            (_, Nullable(_)) if is(sent, Kind::Null) => {}
            (_, Nullable(taken)) => self.shapes(sent, taken, path),
            (Untagged(_), _) | (_, Untagged(_)) => self.untagged(sent, taken, path),

            (Limited { .. }, _) | (_, Limited { .. }) => {
                let ((sent_shape, promised), (taken_shape, demanded)) = (split(sent), split(taken));
                self.shapes(sent_shape, taken_shape, path);
                match rules::imply(promised, demanded) {
                    Some(true) => {}
                    Some(false) => self.note(path, narrower()),
                    None => self.give_up(path, "its pattern or other rule differs", sent, taken),
                }
            }
            (Scalar(sent), Scalar(taken)) => match sent.kind.fits(taken.kind) {
                Some(true) => {}
                Some(false) => self.note(path, narrower()),
                None => self.note(path, retyped()),
            },
            (OneOf(sent), OneOf(taken)) => {
                for value in sent.iter().filter(|value| !taken.contains(value)) {
                    self.note(path, GapKind::UnknownValue(value.to_string()));
                }
            }
            (List(sent), List(taken)) => self.shapes(sent, taken, &path.each()),
            (Tuple(sent), Tuple(taken)) if sent.len() == taken.len() => {
                for (at, (sent, taken)) in sent.iter().zip(taken).enumerate() {
                    self.shapes(sent, taken, &path.field(at));
                }
            }
            (Map { keys, values }, Map { keys: taken_keys, values: taken_values }) => {
                // Every key is a string on the wire.
                if !is(taken_keys, Kind::String) {
                    self.shapes(keys, taken_keys, &path.keys());
                }
                self.shapes(values, taken_values, &path.each());
            }
            (Object(own), Object(other)) if own.flattened.len() == other.flattened.len() => {
                self.objects(own, other, path);
            }
            (Object(_), Object(_)) => {
                self.give_up(
                    path,
                    "an enum or a map is flattened in one version only",
                    sent,
                    taken,
                );
            }
            (Enum(sent), Enum(taken)) if sent.tag == taken.tag => self.enums(sent, taken, path),
            (Enum(sent), _) if is(taken, Kind::String) && is_only_names(sent) => {}
            _ => self.note(path, retyped()),
        }
    }

    fn objects(&mut self, sent: &'a Object, taken: &'a Object, path: &Path) {
        if taken.deny_unknown_fields && !sent.deny_unknown_fields {
            self.note(path, GapKind::Stricter("fields"));
        }
        for (name, field) in &sent.fields {
            for name in field.aliases.iter().chain([name]) {
                self.field(name, field, taken, &path.field(name));
            }
        }
        for (name, wanted) in &taken.fields {
            let mut names = wanted.aliases.iter().chain([name]);
            let path = path.field(name);
            match names.find_map(|name| sent.reader_of(name)) {
                Some((_, field)) if field.is_required() || !wanted.is_required() => {}
                Some(_) => self.note(&path, GapKind::SometimesSent),
                None => {
                    self.note(&path, GapKind::NeverSent { required: wanted.is_required() });
                    if let Some(values) = flattened_values(sent) {
                        self.captured(values, wanted.shape(), &path);
                    }
                }
            }
        }
        for (sent, taken) in sent.flattened.iter().zip(&taken.flattened) {
            self.shapes(sent, taken, path);
        }
    }

    fn field(&mut self, name: &str, sent: &'a Field, taken: &'a Object, path: &Path) {
        if let Some((_, reader)) = taken.reader_of(name) {
            return self.shapes(sent.shape(), reader.shape(), path);
        }
        let misfits = |values| !self.aside(sent.shape(), values).is_empty();
        let denied = taken.deny_unknown_fields || flattened_values(taken).is_some_and(misfits);
        self.note(path, GapKind::UnknownField { denied });
    }

    /// A field takes over a key that the sender's flattened map may hold.
    fn captured(&mut self, values: &'a Shape, field: &'a Shape, path: &Path) {
        if !self.aside(values, field).is_empty() {
            let why = "the flattened map beside it may hold that key, with another type of value";
            self.give_up(path, why, values, field);
        }
    }

    fn enums(&mut self, sent: &'a Enum, taken: &'a Enum, path: &Path) {
        if sent.other.is_some() && taken.other.is_none() {
            self.note(path, GapKind::Stricter("variants"));
        }
        for (name, variant) in &sent.variants {
            for name in variant.aliases.iter().chain([name]) {
                let path = path.variant(name);
                if let Some(reader) = taken.reader_of(name) {
                    self.variants(variant.holds.as_ref(), reader.holds.as_ref(), sent, &path);
                    continue;
                }
                let other = taken.other.as_ref();
                let other = other.filter(|other| other.ignores_data || variant.holds.is_none());
                let read_as = other.map(|other| other.variant.clone());
                self.note(&path, GapKind::UnknownVariant { read_as });
            }
        }
    }

    fn variants(
        &mut self,
        sent: Option<&'a Shape>,
        taken: Option<&'a Shape>,
        of: &Enum,
        at: &Path,
    ) {
        static NO_FIELDS: Shape = Shape::Object(Object {
            fields: std::collections::BTreeMap::new(),
            flattened: Vec::new(),
            deny_unknown_fields: false,
        });
        match (sent, taken) {
            (None, None) => {}
            (Some(sent), Some(taken)) => self.shapes(sent, taken, at),
            _ if of.tag.is_some() => {
                self.shapes(sent.unwrap_or(&NO_FIELDS), taken.unwrap_or(&NO_FIELDS), at);
            }
            _ => {
                let [sent, taken] = [sent, taken].map(|holds| {
                    holds.map_or("a unit variant".into(), |shape| format!("a variant of {shape}"))
                });
                self.note(at, GapKind::Retyped { sent, taken });
            }
        }
    }

    /// The gaps between two shapes, without noting them.
    pub fn aside(&self, sent: &'a Shape, taken: &'a Shape) -> Vec<Gap> {
        let mut aside = Walk { seen: self.seen.clone(), gaps: Vec::new(), ..*self };
        aside.shapes(sent, taken, &Path::default());
        aside.gaps
    }
}

fn split(shape: &Shape) -> (&Shape, &Rules) {
    static NO_RULES: Rules = Rules::new();
    match shape {
        Shape::Limited { shape, to } => (shape, to),
        shape => (shape, &NO_RULES),
    }
}

fn is_only_names(choice: &Enum) -> bool {
    choice.tag.is_none() && choice.variants.values().all(|variant| variant.holds.is_none())
}

fn flattened_values(object: &Object) -> Option<&Shape> {
    object.flattened.iter().find_map(|part| match part {
        Shape::Map { values, .. } => Some(&**values),
        _ => None,
    })
}
