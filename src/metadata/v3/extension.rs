//! The form that types, grids, key encodings and codecs share: a name and a configuration.

use crate::error::{Error, Result};
use crate::metadata::members::{malformed, required};
use crate::metadata::{Attribute, Attributes};

pub(super) const CONFIGURATION: &str = "configuration";

pub(super) struct Extension<'a> {
    pub name: &'a str,
    pub configuration: Attributes,
}

impl<'a> Extension<'a> {
    /// Reads an object or a bare name, which stands in the member `member`.
    pub fn parse(value: &'a Attribute, member: &str) -> Result<Extension<'a>> {
        let name = value.as_str().or(value["name"].as_str());
        let name =
            name.ok_or_else(|| malformed(member, "a name, or an object with a `name`", value))?;
        let configuration = match &value[CONFIGURATION] {
            none if none.is_null() => Attributes::new(),
            given => given.as_object().cloned().ok_or_else(|| {
                malformed(CONFIGURATION, "an object", given).context(format_args!("`{member}`"))
            })?,
        };
        Ok(Extension { name, configuration })
    }

    pub fn required(members: &'a Attributes, member: &str) -> Result<Extension<'a>> {
        Extension::parse(required(members, member)?, member)
    }

    pub fn unsupported(&self, kind: &str) -> Error {
        Error::unsupported(format_args!("the {kind} {:?} is not supported", self.name))
    }
}

/// Whether a reader that does not know this member, codec or transformer may pass over it.
pub(in crate::metadata) fn is_optional(value: &Attribute) -> bool {
    value["must_understand"].as_bool() == Some(false)
}

/// Always an object, as TensorStore refuses a bare name.
pub(super) fn spell(name: &str, configuration: impl Into<Attribute>) -> Attribute {
    let (mut members, configuration) = (Attributes::from([("name", name)]), configuration.into());
    if !configuration.is_null() {
        members.insert(CONFIGURATION, configuration);
    }
    members.into()
}
