//! Values as text, JSON and CSV. No spelling holds a character that a terminal would obey.

use std::fmt::{self, Display, Formatter};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyperslab::TimeStep;

use super::{Float, Value, calendar};
use crate::escape;

impl Float {
    fn wide(self) -> f64 {
        match self {
            Float::Single(x) => x.into(),
            Float::Double(x) => x,
        }
    }
}

impl Display for Float {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // Unlike `Display`, `Debug` gives large and small numbers an exponent.
        match self {
            Float::Single(x) => write!(f, "{x:?}"),
            Float::Double(x) => write!(f, "{x:?}"),
        }
    }
}

/// The spelling for people.
impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Value::Bool(value) => write!(f, "{value}"),
            Value::Integer(value) => write!(f, "{value}"),
            Value::Float(value) => write!(f, "{value}"),
            Value::Complex(re, im) if im.wide().is_sign_negative() && !im.wide().is_nan() => {
                write!(f, "{re}{im}j")
            }
            Value::Complex(re, im) => write!(f, "{re}+{im}j"),
            Value::Text(text) => quoted(f, text),
            Value::Bytes(bytes) => write!(f, "b\"{}\"", bytes.escape_ascii()),
            Value::Time(text) => f.write_str(text),
            Value::NotATime => f.write_str("NaT"),
            Value::DateTime(count, step) => calendar::write(f, *count, *step),
            Value::TimeDelta(count, step) => {
                write!(f, "{}", i128::from(*count) * i128::from(step.multiple()))?;
                match step.unit() {
                    hyperslab::TimeUnit::Generic => Ok(()),
                    unit => write!(f, "{}", TimeStep::from(unit)),
                }
            }
            Value::Record(fields) => sequence(f, ["{", ", ", "}"], fields, |f, (name, value)| {
                write!(f, "{}: {value}", escape::plain(name))
            }),
            Value::List(items) => sequence(f, ["[", ", ", "]"], items, |f, item| item.fmt(f)),
        }
    }
}

/// A value as strict JSON.
pub struct Json<'a>(pub &'a Value);

impl Display for Json<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Float(value) if value.wide().is_nan() => f.write_str("\"NaN\""),
            Value::Float(value) if value.wide() == f64::INFINITY => f.write_str("\"Infinity\""),
            Value::Float(value) if value.wide().is_infinite() => f.write_str("\"-Infinity\""),
            Value::Bool(_) | Value::Integer(_) | Value::Float(_) | Value::Text(_) => self.0.fmt(f),
            Value::Complex(re, im) => {
                write!(f, "[{},{}]", Json(&Value::Float(*re)), Json(&Value::Float(*im)))
            }
            Value::Bytes(bytes) => write!(f, "\"{}\"", BASE64_STANDARD.encode(bytes)),
            Value::NotATime => f.write_str("null"),
            Value::DateTime(..) | Value::Time(_) => write!(f, "\"{}\"", self.0),
            Value::TimeDelta(count, _) => write!(f, "{count}"),
            Value::Record(fields) => sequence(f, ["{", ",", "}"], fields, |f, (name, value)| {
                quoted(f, name)?;
                write!(f, ":{}", Json(value))
            }),
            Value::List(items) => sequence(f, ["[", ",", "]"], items, |f, item| Json(item).fmt(f)),
        }
    }
}

/// A value as CSV: one cell, or one for each part of a record.
pub fn csv(value: &Value, f: &mut Formatter<'_>) -> fmt::Result {
    match value {
        Value::Text(text) => f.write_str(&escape::csv(text)),
        Value::Bytes(bytes) => f.write_str(&escape::csv(&bytes.escape_ascii().to_string())),
        // As Python writes it. Without the brackets, `-1+2j` would start a formula.
        Value::Complex(..) => write!(f, "({value})"),
        Value::TimeDelta(count, _) => write!(f, "{count}"),
        Value::Record(fields) => sequence(f, ["", ",", ""], fields, |f, (_, value)| csv(value, f)),
        Value::List(items) => sequence(f, ["", ",", ""], items, |f, item| csv(item, f)),
        _ => value.fmt(f),
    }
}

fn quoted(f: &mut Formatter<'_>, text: &str) -> fmt::Result {
    f.write_str(&escape::json(&serde_json::Value::from(text).to_string()))
}

fn sequence<T>(
    f: &mut Formatter<'_>,
    [open, between, close]: [&str; 3],
    items: &[T],
    write: impl Fn(&mut Formatter<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.iter().enumerate() {
        f.write_str(if index > 0 { between } else { "" })?;
        write(f, item)?;
    }
    f.write_str(close)
}
