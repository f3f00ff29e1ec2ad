//! One model of arrays and groups, and its spelling in Zarr v2 and v3.

mod array;
mod codecs;
mod consolidated;
mod convert;
mod document;
mod fill;
mod fill_value;
mod formats;
mod json;
mod keys;
mod listing;
mod members;
mod node;
mod order;
mod portable;
mod shards;
pub(crate) mod v2;
pub(crate) mod v3;

pub use array::ZarrFormat;
pub(crate) use array::{ArrayMetadata, MAX_RANK};
pub use codecs::*;
pub(crate) use consolidated::Consolidated;
pub(crate) use convert::mask;
pub(crate) use document::Document;
pub(crate) use fill::default_fill;
pub use json::{Attribute, Attributes};
pub(crate) use keys::KeyEncoding;
pub(crate) use listing::Listing;
pub(crate) use node::{DOCUMENTS, Documents, NodeKind};
pub(crate) use order::AxisOrder;
pub use order::Order;
pub(crate) use shards::ShardSpec;
pub(crate) use v2::{DIMENSIONS, dimension_names as names_among};
