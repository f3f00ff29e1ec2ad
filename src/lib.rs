//! Reads and writes Zarr v2 arrays on local disk, S3 and HTTP from async Rust.

mod codec;
mod dtype;
mod error;
mod layout;
mod metadata;
mod selection;
mod slab;
pub mod store;

pub use dtype::*;
pub use error::{Error, ErrorKind, Result};
pub use layout::*;
pub use metadata::*;
pub use slab::*;
