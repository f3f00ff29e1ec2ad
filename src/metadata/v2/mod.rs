//! The documents of Zarr v2.

mod array;
mod codecs;
mod consolidated;
mod dimensions;
mod fill;
#[cfg(test)]
mod tests;

pub(crate) use array::{array_document, parse_array, with_shape};
pub(crate) use consolidated::{Consolidated, NodeKind};
pub(crate) use dimensions::{dimension_names, set_dimension_names};

pub(crate) use super::document::MAX_DOCUMENT;
use super::json::Excerpt;
use super::{Attribute, Attributes, Document};
use crate::error::{Error, Result};

pub(crate) const ARRAY: &str = ".zarray";
pub(crate) const GROUP: &str = ".zgroup";
pub(crate) const ATTRIBUTES: &str = ".zattrs";
pub(crate) const CONSOLIDATED: &str = ".zmetadata";
pub(crate) const DOCUMENTS: [&str; 4] = [ARRAY, GROUP, ATTRIBUTES, CONSOLIDATED];
pub(crate) const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";

const FORMAT: &str = "zarr_format";

pub(crate) fn check_group(document: &Document) -> Result<()> {
    check_version(&document.0, FORMAT, 2)
}

pub(crate) fn group_document() -> Document {
    Document([(FORMAT, 2)].into())
}

fn check_version(members: &Attributes, name: &str, known: i128) -> Result<()> {
    let value = required(members, name)?;
    match value.as_whole() {
        Some(version) if version == known => Ok(()),
        Some(version) => Err(Error::unsupported(format!(
            "`{name}` says version {version}, but only version {known} is supported"
        ))),
        None => Err(malformed(name, &known.to_string(), value)),
    }
}

fn required<'a>(members: &'a Attributes, name: &str) -> Result<&'a Attribute> {
    members.get(name).ok_or_else(|| Error::corrupt(format!("the member `{name}` is missing")))
}

fn malformed(name: &str, expected: &str, found: &Attribute) -> Error {
    Error::corrupt(format!("`{name}` must be {expected}, not {}", Excerpt(found)))
}
