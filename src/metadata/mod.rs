//! One model of arrays and groups, and its spelling in Zarr v2.

mod codecs;
pub(crate) mod v2;

pub use codecs::*;
