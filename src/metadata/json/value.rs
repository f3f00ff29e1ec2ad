//! The types of JSON values, which hold each other.

use std::sync::Arc;

use indexmap::IndexMap;

use super::text::Text;

/// The attributes of an array or a group: names with values, in the order they were added.
///
/// Cloning is cheap, and order does not count in comparisons. It parses from and displays as JSON
/// in Python's dialect, with bare `NaN`, `Infinity` and `-Infinity`; `{:#}` indents.
///
/// ```
/// use hyperslab::Attributes;
///
/// let mut attributes = Attributes::from([("units", "K")]);
/// attributes.insert("valid_range", [180, 340]);
/// attributes.insert("missing", f64::NAN);
/// assert_eq!(attributes["units"].as_str(), Some("K"));
/// assert!(attributes["absent"].is_null());
///
/// let text = attributes.to_string();
/// assert_eq!(text, r#"{"units": "K", "valid_range": [180, 340], "missing": NaN}"#);
/// assert_eq!(text.parse::<Attributes>()?, attributes);
/// # Ok::<(), hyperslab::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Attributes(pub(super) Arc<IndexMap<Text, Attribute>>);

/// The value of an attribute: any JSON value, or a float that is not finite.
///
/// Numbers are kept as they were written, so integers of any size and all floats survive a rewrite.
/// In comparisons NaN equals NaN, but `1` differs from `1.0`, and `0.0` from `-0.0`. It parses from
/// and displays as JSON in Python's dialect, with bare `NaN`, `Infinity` and `-Infinity`.
///
/// ```
/// use hyperslab::Attribute;
///
/// let range = Attribute::from([0.5, f64::INFINITY]);
/// assert_eq!(range[0].as_f64(), Some(0.5));
/// assert_eq!(range.to_string(), "[0.5, Infinity]");
/// assert_eq!(range.to_json(), serde_json::json!([0.5, "Infinity"]));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Attribute(pub(super) Value);

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) enum Value {
    #[default]
    Null,
    Bool(bool),
    Integer(i64),
    /// The digits of an integer that `i64` cannot hold: a large one, or `-0`.
    BigInteger(Box<str>),
    Float(Float),
    String(Text),
    Array(Box<[Attribute]>),
    Object(Attributes),
}

/// A float as it is spelled in JSON.
#[derive(Clone)]
pub(super) struct Float(pub Box<str>);

impl Float {
    pub fn value(&self) -> f64 {
        // Rust reads every spelling that JSON and Python have.
        self.0.parse().unwrap_or(f64::NAN)
    }
}

impl PartialEq for Float {
    fn eq(&self, other: &Float) -> bool {
        self.0 == other.0 || self.value().to_bits() == other.value().to_bits()
    }
}

impl Eq for Float {}

/// Python's word for a float that is not finite.
pub(super) fn non_finite_name(value: f64) -> Option<&'static str> {
    match value {
        f64::INFINITY => Some("Infinity"),
        f64::NEG_INFINITY => Some("-Infinity"),
        _ => value.is_nan().then_some("NaN"),
    }
}

pub(super) static NULL: Attribute = Attribute(Value::Null);
