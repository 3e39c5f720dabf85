//! Finds the floats that JSON cannot hold, by walking a value without writing it.

use serde::Serialize;
use serde::ser::{self, Error as _};
use serde_json::{Error, Result};

pub(crate) fn check(value: &impl Serialize) -> Result<()> {
    value.serialize(Walk)
}

struct Walk;

macro_rules! leaves {
    ($($method:ident($($argument:ty),*);)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<()> {
            Ok(())
        }
    )*};
}

macro_rules! wrappers {
    ($($method:ident($($argument:ty),*);)*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $(_: $argument,)* value: &T) -> Result<()> {
            value.serialize(self)
        }
    )*};
}

macro_rules! containers {
    ($($method:ident($($argument:ty),*) -> $state:ident;)*) => {$(
        type $state = Self;

        fn $method(self, $(_: $argument),*) -> Result<Self> {
            Ok(self)
        }
    )*};
}

macro_rules! members {
    ($($state:ident: $($method:ident($($name:ty)?)),*;)*) => {$(
        impl ser::$state for Walk {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Result<()> {
                value.serialize(Walk)
            })*

            fn end(self) -> Result<()> {
                Ok(())
            }
        }
    )*};
}

impl ser::Serializer for Walk {
    type Ok = ();
    type Error = Error;

    fn serialize_f32(self, value: f32) -> Result<()> {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Result<()> {
        if value.is_finite() {
            return Ok(());
        }
        Err(Error::custom(format_args!("it holds the float {value}; use an `Option` or a string")))
    }

    leaves! {
        serialize_bool(bool); serialize_char(char); serialize_str(&str); serialize_bytes(&[u8]);
        serialize_i8(i8); serialize_i16(i16); serialize_i32(i32); serialize_i64(i64);
        serialize_u8(u8); serialize_u16(u16); serialize_u32(u32); serialize_u64(u64);
        serialize_i128(i128); serialize_u128(u128);
        serialize_none(); serialize_unit(); serialize_unit_struct(&'static str);
        serialize_unit_variant(&'static str, u32, &'static str);
    }

    wrappers! {
        serialize_some();
        serialize_newtype_struct(&'static str);
        serialize_newtype_variant(&'static str, u32, &'static str);
    }

    containers! {
        serialize_seq(Option<usize>) -> SerializeSeq;
        serialize_tuple(usize) -> SerializeTuple;
        serialize_tuple_struct(&'static str, usize) -> SerializeTupleStruct;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeTupleVariant;
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_struct(&'static str, usize) -> SerializeStruct;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeStructVariant;
    }
}

members! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(&'static str);
    SerializeStructVariant: serialize_field(&'static str);
}
