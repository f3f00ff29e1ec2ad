//! The document of Zarr v3.

mod array;
mod codecs;
mod consolidated;
mod data_type;
mod extension;
mod node;
#[cfg(test)]
mod tests;

pub(crate) use array::{array_document, parse_array, with_shape};
pub(crate) use consolidated::{consolidated_document, parse_consolidated};
pub(super) use extension::is_optional;
pub(crate) use node::{
    CONSOLIDATED, DOCUMENT, attributes, check_group, group_document, is_array, with_attributes,
};
