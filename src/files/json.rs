//! Reads the JSON of a header member by member, since it may be large and may repeat a name.

use std::fmt;

use serde::Deserializer;
use serde::de::{self, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result};

pub(super) fn duplicate(name: &str) -> Error {
    Error::corrupt(format_args!("duplicate name {name:?}"))
}

pub(super) fn utf8(text: &[u8]) -> Result<&str> {
    str::from_utf8(text).map_err(|cause| Error::corrupt(format_args!("not UTF-8: {cause}")))
}

/// Visits a JSON object's members, repeated ones too, without building their values.
pub(super) fn for_each_member<'a>(
    object: &'a str,
    visit: impl FnMut(String, &'a RawValue) -> Result<()>,
) -> Result<()> {
    struct Members<'e, F>(F, &'e mut Option<Error>);

    impl<'a, F: FnMut(String, &'a RawValue) -> Result<()>> Visitor<'a> for Members<'_, F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
            while let Some((name, value)) = members.next_entry()? {
                if let Err(error) = (self.0)(name, value) {
                    return Err(de::Error::custom(self.1.insert(error)));
                }
            }
            Ok(())
        }
    }

    let (mut json, mut refusal) = (serde_json::Deserializer::from_str(object), None);
    let parsed = json.deserialize_map(Members(visit, &mut refusal)).and_then(|()| json.end());
    parsed.map_err(|cause| {
        refusal.unwrap_or_else(|| Error::corrupt(format_args!("malformed JSON: {cause}")))
    })
}
