//! Kerchunk references: a Zarr store whose chunks are byte ranges of other files.

mod address;
mod documents;
mod generate;
mod json;
mod open;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "parquet")]
mod records;
mod set;
mod targets;
mod template;
mod value;

pub(super) use self::documents::parquet_metadata;
pub(super) use self::open::open;
