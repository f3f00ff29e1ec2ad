//! Reads the members of a document, with errors that name them.

use super::json::{Attribute, Attributes, Excerpt};
use crate::error::{Error, Result};

pub(super) const FORMAT: &str = "zarr_format";

pub(super) fn check_version(members: &Attributes, name: &str, known: i128) -> Result<()> {
    let value = required(members, name)?;
    match value.as_whole() {
        Some(version) if version == known => Ok(()),
        Some(version) => Err(Error::unsupported(format!(
            "`{name}` says version {version}, but only version {known} is supported"
        ))),
        None => Err(malformed(name, &known.to_string(), value)),
    }
}

pub(super) fn required<'a>(members: &'a Attributes, name: &str) -> Result<&'a Attribute> {
    members.get(name).ok_or_else(|| Error::corrupt(format!("the member `{name}` is missing")))
}

pub(super) fn malformed(name: &str, expected: &str, found: &Attribute) -> Error {
    Error::corrupt(format!("`{name}` must be {expected}, not {}", Excerpt(found)))
}

pub(super) fn lengths(members: &Attributes, name: &str) -> Result<Vec<u64>> {
    let value = required(members, name)?;
    let length = |item: &Attribute| u64::try_from(item.as_whole()?).ok();
    let lengths = value.as_array().and_then(|items| items.iter().map(length).collect());
    lengths
        .ok_or_else(|| malformed(name, "a list of integers from 0 to the limit of 2^63 - 1", value))
}
