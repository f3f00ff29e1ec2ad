//! The documents of Zarr v2.

mod array;
mod codecs;
mod consolidated;
mod dimensions;
#[cfg(test)]
mod tests;

pub(crate) use array::{array_document, parse_array, with_shape};
pub(crate) use consolidated::{consolidated_document, parse_consolidated};
pub(crate) use dimensions::{DIMENSIONS, dimension_names, set_dimension_names};

use super::Document;
pub(crate) use super::document::MAX_DOCUMENT;
use super::members::{FORMAT, check_version};
use crate::error::Result;

pub(crate) const ARRAY: &str = ".zarray";
pub(crate) const GROUP: &str = ".zgroup";
pub(crate) const ATTRIBUTES: &str = ".zattrs";
pub(crate) const CONSOLIDATED: &str = ".zmetadata";

pub(crate) fn check_group(document: &Document) -> Result<()> {
    check_version(&document.0, FORMAT, 2)
}

pub(crate) fn group_document() -> Document {
    Document([(FORMAT, 2)].into())
}
