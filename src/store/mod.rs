//! Where bytes are kept: the [`Store`] trait, for stores of your own, and [`MemoryStore`].
//!
//! Local disk, S3 and HTTP need nothing from here, since a path or URL picks them.

mod contract;
mod direct;

pub use contract::*;
pub(crate) use direct::{Direct, ReadAt, Staged};
