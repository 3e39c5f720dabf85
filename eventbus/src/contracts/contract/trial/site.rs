//! A place in a payload, with the means to see what the decoder makes of a value put there.

use std::fmt::Display;
use std::mem::discriminant;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::Value;

use crate::contracts::contract::path::Path;
use crate::event::Probe;
use crate::event::description::Description;

pub struct Decoder<'a> {
    pub probe: &'a Probe,
    pub description: Description,
}

#[derive(Clone)]
pub struct Site<'a> {
    decoder: &'a Decoder<'a>,
    pub path: Path,
    /// The same place as a JSON Pointer.
    pointer: String,
    /// The site around this one, and the value that it holds when this one holds another.
    outer: Option<(&'a Site<'a>, &'a dyn Fn(Value) -> Value)>,
    keeps_type: bool,
}

impl<'a> Site<'a> {
    pub fn root(decoder: &'a Decoder<'a>) -> Self {
        let (path, pointer) = Default::default();
        Self { decoder, path, pointer, outer: None, keeps_type: true }
    }

    /// The site at `step`, a key or an index. Without a step, its members are among this one's.
    pub fn inner<'b>(
        &'b self,
        path: Path,
        step: Option<&dyn Display>,
        place: &'b dyn Fn(Value) -> Value,
    ) -> Site<'b> {
        let escaped =
            step.map(|it| format!("/{}", it.to_string().replace('~', "~0").replace('/', "~1")));
        let pointer = format!("{}{}", self.pointer, escaped.unwrap_or_default());
        Site { decoder: self.decoder, path, pointer, outer: Some((self, place)), keeps_type: true }
    }

    /// The same site, where a value may be written as another type than it was read as.
    pub fn of_any_type(&self) -> Self {
        Self { keeps_type: false, ..self.clone() }
    }

    /// What is written here once `value` has been read here: null if nothing is, and `None` if
    /// the decoder refuses.
    pub fn echo(&self, value: Value) -> Option<Value> {
        let (probe, json) = (self.decoder.probe, self.payload(value).to_string());
        let round_trip = || probe.decode(&json).ok().map(|event| (probe.codec.encode)(&*event));
        let written = catch_unwind(AssertUnwindSafe(round_trip)).ok()??;
        let written = written.ok().and_then(|json| serde_json::from_str::<Value>(&json).ok());
        Some(written.unwrap_or_default().pointer(&self.pointer).cloned().unwrap_or_default())
    }

    pub fn takes(&self, value: Value) -> bool {
        self.echo(value).is_some()
    }

    /// Whether `value` is read, and not written back as another type of JSON.
    pub fn takes_as_is(&self, value: &Value) -> bool {
        self.echo(value.clone()).is_some_and(|echo| {
            !self.keeps_type || echo.is_null() || discriminant(&echo) == discriminant(value)
        })
    }

    /// Whether a number or a flag that is read is written back as another.
    pub fn alters(&self, value: &Value) -> bool {
        match (value, self.echo(value.clone())) {
            (Value::Number(read), Some(Value::Number(written))) => {
                read.as_f64() != written.as_f64()
            }
            (Value::Bool(read), Some(Value::Bool(written))) => *read != written,
            _ => false,
        }
    }

    /// The names that serde looks for here and on the way here, where it tells.
    pub fn names_read(&self, value: Value) -> Vec<&'static str> {
        let names = || (self.decoder.description.names_read)(&self.payload(value));
        catch_unwind(AssertUnwindSafe(names)).unwrap_or_default()
    }

    fn payload(&self, value: Value) -> Value {
        match self.outer {
            Some((outer, place)) => outer.payload(place(value)),
            None => value,
        }
    }
}
