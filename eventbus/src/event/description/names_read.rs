//! A schema does not show `#[serde(alias)]`, but a derived `Deserialize` hands its deserializer
//! every name that it knows. This one reads a JSON value and notes them.

use std::cell::RefCell;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error as _, IntoDeserializer,
    VariantAccess, Visitor,
};
use serde_json::{Error, Result, Value};

type Names = &'static [&'static str];

pub fn by<T: DeserializeOwned>(payload: &Value) -> Vec<&'static str> {
    let names = RefCell::default();
    // The names that were met before a failure still count.
    drop(T::deserialize(Noting { value: payload, names: &names }));
    names.into_inner()
}

#[derive(Clone, Copy)]
struct Noting<'a> {
    value: &'a Value,
    names: &'a RefCell<Vec<&'static str>>,
}

impl<'a> Noting<'a> {
    fn at(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    fn note(self, names: Names) -> Self {
        self.names.borrow_mut().extend(names);
        self
    }
}

impl<'a> Deserializer<'a> for Noting<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().map(|item| self.at(item))))
            }
            Value::Object(members) => visitor.visit_map(MapDeserializer::new(
                members.iter().map(|(name, value)| (name.as_str(), self.at(value))),
            )),
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'a>>(self, _: &str, fields: Names, it: V) -> Result<V::Value> {
        self.note(fields).deserialize_any(it)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, variants: Names, it: V) -> Result<V::Value> {
        it.visit_enum(self.note(variants))
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

impl<'a> IntoDeserializer<'a, Error> for Noting<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> EnumAccess<'a> for Noting<'a> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<(S::Value, Self)> {
        let Value::Object(members) = self.value else { return Ok((seed.deserialize(self)?, self)) };
        let (name, held) = members.iter().next().ok_or_else(|| Error::custom("no variant"))?;
        let variant: Result<_> = seed.deserialize(name.as_str().into_deserializer());
        Ok((variant?, self.at(held)))
    }
}

impl<'a> VariantAccess<'a> for Noting<'a> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'a>>(self, fields: Names, visitor: V) -> Result<V::Value> {
        self.note(fields).deserialize_any(visitor)
    }
}
