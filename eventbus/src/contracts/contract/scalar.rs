//! The shapes that have no parts.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scalar {
    pub kind: Kind,
    /// From `#[schemars(example = …)]`. It may differ from run to run, so it is never locked.
    #[serde(skip)]
    pub example: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Any,
    Null,
    Bool,
    String,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    /// Of a size that the schema does not state, as is `Number`.
    Integer,
    F32,
    F64,
    Number,
}

impl Kind {
    /// Widest first, with the name of each in schemars' `format`.
    pub const INTEGERS: [(Self, &str, i128, u128); 10] = [
        (Self::I128, "int128", i128::MIN, i128::MAX as u128),
        (Self::I64, "int64", i64::MIN as i128, i64::MAX as u128),
        (Self::I32, "int32", i32::MIN as i128, i32::MAX as u128),
        (Self::I16, "int16", i16::MIN as i128, i16::MAX as u128),
        (Self::I8, "int8", i8::MIN as i128, i8::MAX as u128),
        (Self::U128, "uint128", 0, u128::MAX),
        (Self::U64, "uint64", 0, u64::MAX as u128),
        (Self::U32, "uint32", 0, u32::MAX as u128),
        (Self::U16, "uint16", 0, u16::MAX as u128),
        (Self::U8, "uint8", 0, u8::MAX as u128),
    ];

    /// The kind that a schema's `format` names, if it is a Rust number's.
    pub fn of_format(format: &str) -> Option<Self> {
        match format {
            "float" => Some(Self::F32),
            "double" => Some(Self::F64),
            "int" => Some(Self::I64),
            "uint" => Some(Self::U64),
            _ => Self::INTEGERS.iter().find(|it| it.1 == format).map(|it| it.0),
        }
    }

    /// An integer's least and greatest values.
    pub fn range(self) -> Option<(i128, u128)> {
        let sized = Self::INTEGERS.iter().find(|it| it.0 == self).map(|it| (it.2, it.3));
        sized.or((self == Self::Integer).then_some((i128::MIN, u128::MAX)))
    }

    fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::Number)
    }

    /// Whether every value of this kind reads back unchanged as `other`. `None` if the two are not
    /// sizes of one thing.
    pub fn fits(self, other: Self) -> Option<bool> {
        if let (Some(own), Some(other)) = (self.range(), other.range()) {
            return Some(other.0 <= own.0 && own.1 <= other.1);
        }
        if self.is_float() && other.is_float() {
            return Some(self == other || self == Self::F32 || other == Self::Number);
        }
        (self == other).then_some(true)
    }
}

impl From<Kind> for Scalar {
    fn from(kind: Kind) -> Self {
        Self { kind, example: None }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("any JSON"),
            _ => self.serialize(f),
        }
    }
}
