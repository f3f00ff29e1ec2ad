//! Reads and writes Zarr v2 arrays on local disk, S3 and HTTP from async Rust.

mod codec;
mod copy;
mod dtype;
mod engine;
mod error;
mod export;
mod handles;
mod hierarchy;
mod layout;
mod location;
mod metadata;
mod progress;
mod selection;
mod slab;
pub mod store;
mod verify;

pub use copy::{CopyBuilder, copy};
pub use dtype::*;
pub use error::{Error, ErrorKind, Result};
pub use engine::{Engine, EngineBuilder, Stats};
pub use export::*;
pub use handles::*;
pub use location::Location;
pub use selection::{Axis, Selection};
pub use metadata::*;
pub use progress::Progress;
pub use slab::*;
pub use verify::{Finding, Report, VerifyBuilder, verify};
