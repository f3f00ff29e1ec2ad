//! One model of arrays and groups, and its spelling in Zarr v2.

mod array;
mod codecs;
mod document;
mod fill;
mod json;
mod members;
pub(crate) mod v2;

pub use array::Order;
pub(crate) use array::{ArrayMetadata, MAX_RANK};
pub use codecs::*;
pub(crate) use document::Document;
pub(crate) use fill::default_fill;
pub use json::{Attribute, Attributes};
pub(crate) use v2::{Consolidated, NodeKind};
