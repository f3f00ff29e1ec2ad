//! Reads, makes and converts one JSON value.

use std::ops::Index;
use std::str::FromStr;

use super::parse::{MAX_NESTING, parse};
use super::text::Text;
use super::value::{Attribute, Attributes, Float, NULL, Value, non_finite_name};
use crate::error::{Error, ErrorKind, Result};

impl Attribute {
    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        matches!(self.0, Value::Null)
    }

    /// The value, if it is `true` or `false`.
    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(value) = self.0 { Some(value) } else { None }
    }

    /// The value, if it is an integer that fits. A float gives `None`, even a whole one.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_i128()?.try_into().ok()
    }

    /// The value, if it is an integer that fits. A float gives `None`, even a whole one.
    pub fn as_u64(&self) -> Option<u64> {
        self.as_i128()?.try_into().ok()
    }

    /// The nearest `f64`, if the value is a number.
    pub fn as_f64(&self) -> Option<f64> {
        match &self.0 {
            Value::Integer(value) => Some(*value as f64),
            // The sum drops the sign of `-0`, as Python does.
            Value::BigInteger(digits) => digits.parse().ok().map(|value: f64| value + 0.0),
            Value::Float(float) => Some(float.value()),
            _ => None,
        }
    }

    /// The text, if the value is a string. Half of a surrogate pair shows as U+FFFD.
    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(text) = &self.0 { Some(text.as_str()) } else { None }
    }

    /// The same, unless it has half of a surrogate pair.
    pub(crate) fn as_unicode(&self) -> Option<&str> {
        if let Value::String(Text::Unicode(text)) = &self.0 { Some(text) } else { None }
    }

    /// The items, if the value is a list.
    pub fn as_array(&self) -> Option<&[Attribute]> {
        if let Value::Array(items) = &self.0 { Some(items) } else { None }
    }

    /// The members, if the value is an object.
    pub fn as_object(&self) -> Option<&Attributes> {
        if let Value::Object(members) = &self.0 { Some(members) } else { None }
    }

    /// The value as `serde_json` can hold it. See [`Attributes::to_json`] for what changes.
    pub fn to_json(&self) -> serde_json::Value {
        let float = |value: f64| non_finite_name(value).map_or_else(|| value.into(), Into::into);
        match &self.0 {
            Value::Null => serde_json::Value::Null,
            Value::Bool(value) => (*value).into(),
            Value::Integer(value) => (*value).into(),
            Value::BigInteger(_) => {
                self.as_u64().map(Into::into).or_else(|| self.as_f64().map(float)).into()
            }
            Value::Float(value) => float(value.value()),
            Value::String(text) => text.as_str().into(),
            Value::Array(items) => items.iter().map(Attribute::to_json).collect(),
            Value::Object(members) => members.to_json(),
        }
    }

    fn as_i128(&self) -> Option<i128> {
        match &self.0 {
            Value::Integer(value) => Some((*value).into()),
            Value::BigInteger(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    /// An integer, or a float that is whole: some writers have only the one kind of number.
    pub(in crate::metadata) fn as_whole(&self) -> Option<i128> {
        let Value::Float(float) = &self.0 else { return self.as_i128() };
        // Above 2^53 only the digits tell which integer is meant.
        let digits = float.0.strip_suffix(".0").and_then(|digits| digits.parse().ok());
        let value = float.value();
        digits.or_else(|| (value.fract() == 0.0).then_some(value as i128))
    }

    /// Whether lists and objects nest no more than `levels` deep.
    pub(in crate::metadata) fn nests_within(&self, levels: usize) -> bool {
        let within = |item: &Attribute| item.nests_within(levels - 1);
        match &self.0 {
            Value::Array(items) => levels > 0 && items.iter().all(within),
            Value::Object(members) => levels > 0 && members.0.values().all(within),
            _ => true,
        }
    }

    /// How many values this is, with all that it holds.
    pub(in crate::metadata) fn count(&self) -> usize {
        1 + match &self.0 {
            Value::Array(items) => items.iter().map(Attribute::count).sum(),
            Value::Object(members) => members.0.values().map(Attribute::count).sum(),
            _ => 0,
        }
    }
}

/// Gives `null` if the value is no object or has no such member.
impl Index<&str> for Attribute {
    type Output = Attribute;

    fn index(&self, name: &str) -> &Attribute {
        self.as_object().map_or(&NULL, |members| &members[name])
    }
}

/// Gives `null` if the value is no list or has no such item.
impl Index<usize> for Attribute {
    type Output = Attribute;

    fn index(&self, index: usize) -> &Attribute {
        self.as_array().and_then(|items| items.get(index)).unwrap_or(&NULL)
    }
}

impl FromStr for Attribute {
    type Err = Error;

    fn from_str(text: &str) -> Result<Attribute> {
        parse(text, MAX_NESTING).map_err(|error| match error.kind() {
            ErrorKind::Corrupt => error.with_kind(ErrorKind::InvalidInput),
            _ => error,
        })
    }
}

macro_rules! from_integers {
    ($($type:ty),*) => {$(
        impl From<$type> for Attribute {
            fn from(value: $type) -> Attribute {
                let big = || Value::BigInteger(value.to_string().into());
                Attribute(i64::try_from(value).ok().map_or_else(big, Value::Integer))
            }
        }
    )*};
}

from_integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);

impl From<f64> for Attribute {
    fn from(value: f64) -> Attribute {
        // `Debug` gives the shortest exact spelling, and always a point or an exponent.
        let spelling = non_finite_name(value).map_or_else(|| format!("{value:?}"), String::from);
        Attribute(Value::Float(Float(spelling.into())))
    }
}

/// Widens exactly, as NumPy does, so that the attribute equals the same value in an array.
impl From<f32> for Attribute {
    fn from(value: f32) -> Attribute {
        f64::from(value).into()
    }
}

impl From<bool> for Attribute {
    fn from(value: bool) -> Attribute {
        Attribute(Value::Bool(value))
    }
}

impl From<String> for Attribute {
    fn from(text: String) -> Attribute {
        Attribute(Value::String(Text::new(text)))
    }
}

impl From<&str> for Attribute {
    fn from(text: &str) -> Attribute {
        text.to_owned().into()
    }
}

impl From<&String> for Attribute {
    fn from(text: &String) -> Attribute {
        text.clone().into()
    }
}

impl From<&Attribute> for Attribute {
    fn from(value: &Attribute) -> Attribute {
        value.clone()
    }
}

impl From<Attributes> for Attribute {
    fn from(members: Attributes) -> Attribute {
        Attribute(Value::Object(members))
    }
}

/// `None` becomes `null`.
impl<T: Into<Attribute>> From<Option<T>> for Attribute {
    fn from(value: Option<T>) -> Attribute {
        value.map(Into::into).unwrap_or_default()
    }
}

impl<T: Into<Attribute>> FromIterator<T> for Attribute {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Attribute {
        Attribute(Value::Array(items.into_iter().map(Into::into).collect()))
    }
}

impl<T: Into<Attribute>> From<Vec<T>> for Attribute {
    fn from(items: Vec<T>) -> Attribute {
        items.into_iter().collect()
    }
}

impl<T: Into<Attribute>, const N: usize> From<[T; N]> for Attribute {
    fn from(items: [T; N]) -> Attribute {
        items.into_iter().collect()
    }
}

impl<T: Into<Attribute> + Clone> From<&[T]> for Attribute {
    fn from(items: &[T]) -> Attribute {
        items.iter().cloned().collect()
    }
}

impl From<serde_json::Value> for Attribute {
    fn from(value: serde_json::Value) -> Attribute {
        match value {
            serde_json::Value::Null => Attribute::default(),
            serde_json::Value::Bool(value) => value.into(),
            serde_json::Value::Number(number) => {
                number.as_i128().map_or_else(|| number.as_f64().into(), Attribute::from)
            }
            serde_json::Value::String(text) => text.into(),
            serde_json::Value::Array(items) => items.into(),
            serde_json::Value::Object(members) => Attributes::from(members).into(),
        }
    }
}

impl From<Attribute> for serde_json::Value {
    fn from(value: Attribute) -> serde_json::Value {
        value.to_json()
    }
}
