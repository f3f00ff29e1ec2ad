//! Reads, edits and converts a JSON object.

use std::ops::Index;
use std::str::FromStr;
use std::sync::Arc;

use super::text::Text;
use super::value::{Attribute, Attributes, NULL};
use super::write::{self, Excerpt};
use crate::error::{Error, Result};

impl Attributes {
    /// No attributes.
    pub fn new() -> Attributes {
        Attributes::default()
    }

    /// The value of `name`, if there is one.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        self.0.get(name)
    }

    /// Sets `name`, and returns its former value. A name that was there keeps its place.
    pub fn insert(
        &mut self,
        name: impl Into<String>,
        value: impl Into<Attribute>,
    ) -> Option<Attribute> {
        Arc::make_mut(&mut self.0).insert(Text::new(name), value.into())
    }

    /// Takes `name` out, and returns its value. The others keep their order.
    pub fn remove(&mut self, name: &str) -> Option<Attribute> {
        let index = self.0.get_index_of(name)?;
        Arc::make_mut(&mut self.0).shift_remove_index(index).map(|(_, value)| value)
    }

    /// The names and values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Attribute)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The number of attributes.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no attributes.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The attributes as a `serde_json` object, for instance to deserialize a struct from.
    ///
    /// What that type cannot hold changes: floats that are not finite become the strings `"NaN"`,
    /// `"Infinity"` and `"-Infinity"`, an integer beyond 64 bits becomes the nearest float, and half
    /// of a surrogate pair becomes U+FFFD.
    pub fn to_json(&self) -> serde_json::Value {
        self.iter().map(|(name, value)| (name, value.to_json())).collect()
    }

    /// The attributes as one line of standard JSON.
    ///
    /// Floats that are not finite become the strings `"NaN"`, `"Infinity"` and `"-Infinity"`.
    /// All else is exact, integers of any size included.
    pub fn to_json_string(&self) -> String {
        write::standard(&self.clone().into())
    }

    /// Sets every member of `other`. Unlike `extend`, it keeps names that are not valid Unicode.
    pub(crate) fn merge(&mut self, other: &Attributes) {
        let members = other.0.iter().map(|(name, value)| (name.clone(), value.clone()));
        Arc::make_mut(&mut self.0).extend(members);
    }

    /// Removes the members that `keep` rejects. A name that is not valid Unicode always stays.
    pub(in crate::metadata) fn retain(&mut self, mut keep: impl FnMut(&str, &Attribute) -> bool) {
        Arc::make_mut(&mut self.0).retain(|name, value| match name {
            Text::Unicode(name) => keep(name, value),
            Text::Unpaired(_) => true,
        });
    }

    pub(in crate::metadata) fn sort(&mut self) {
        Arc::make_mut(&mut self.0).sort_by(|a, _, b, _| a.as_str().cmp(b.as_str()));
    }
}

/// Gives `null` if there is no such attribute.
impl Index<&str> for Attributes {
    type Output = Attribute;

    fn index(&self, name: &str) -> &Attribute {
        self.get(name).unwrap_or(&NULL)
    }
}

impl<K: Into<String>, V: Into<Attribute>> Extend<(K, V)> for Attributes {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, members: I) {
        let members = members.into_iter().map(|(name, value)| (Text::new(name), value.into()));
        Arc::make_mut(&mut self.0).extend(members);
    }
}

impl<K: Into<String>, V: Into<Attribute>> FromIterator<(K, V)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(members: I) -> Attributes {
        let mut attributes = Attributes::new();
        attributes.extend(members);
        attributes
    }
}

impl<K: Into<String>, V: Into<Attribute>, const N: usize> From<[(K, V); N]> for Attributes {
    fn from(members: [(K, V); N]) -> Attributes {
        members.into_iter().collect()
    }
}

impl<'a> IntoIterator for &'a Attributes {
    type Item = (&'a str, &'a Attribute);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from_iter(self.iter()).into_iter()
    }
}

impl IntoIterator for Attributes {
    type Item = (String, Attribute);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        let members = Arc::unwrap_or_clone(self.0).into_iter();
        Vec::from_iter(members.map(|(name, value)| (name.as_str().to_owned(), value))).into_iter()
    }
}

impl FromStr for Attributes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Attributes> {
        text.parse::<Attribute>()?.try_into()
    }
}

/// Fails unless the value is an object.
impl TryFrom<Attribute> for Attributes {
    type Error = Error;

    fn try_from(value: Attribute) -> Result<Attributes> {
        let refusal = || Error::invalid(format!("expected a JSON object, not {}", Excerpt(&value)));
        value.as_object().cloned().ok_or_else(refusal)
    }
}

/// Fails unless the value is an object.
impl TryFrom<serde_json::Value> for Attributes {
    type Error = Error;

    fn try_from(value: serde_json::Value) -> Result<Attributes> {
        Attribute::from(value).try_into()
    }
}

impl From<serde_json::Map<String, serde_json::Value>> for Attributes {
    fn from(members: serde_json::Map<String, serde_json::Value>) -> Attributes {
        members.into_iter().collect()
    }
}

impl From<Attributes> for serde_json::Value {
    fn from(attributes: Attributes) -> serde_json::Value {
        attributes.to_json()
    }
}
