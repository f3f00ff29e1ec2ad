//! The document of Zarr v3.

mod array;
mod codecs;
mod data_type;
mod extension;
mod node;
#[cfg(test)]
mod tests;

pub(crate) use array::{array_document, parse_array, with_shape};
pub(crate) use node::{
    DOCUMENT, attributes, check_group, group_document, is_array, with_attributes,
};
