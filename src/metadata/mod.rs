//! One model of arrays and groups, and its spelling in Zarr v2.

mod array;
mod codecs;
mod document;
mod fill;
mod json;
pub(crate) mod v2;

pub(crate) use array::ArrayMetadata;
pub use array::Order;
pub use codecs::*;
pub(crate) use document::Document;
pub(crate) use fill::default_fill;
pub use json::{Attribute, Attributes};
pub(crate) use v2::{Consolidated, NodeKind};
