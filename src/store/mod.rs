//! Where bytes are kept: the [`Store`] trait, for stores of your own, and [`MemoryStore`].
//!
//! Local disk, S3 and HTTP need nothing from here, since a path or URL picks them.

mod contract;
mod direct;
mod local;
mod memory;
mod options;
mod source;
mod token;

pub use contract::*;
pub(crate) use direct::{Direct, ReadAt, Staged};
pub use memory::MemoryStore;
pub(crate) use options::{StoreOptions, parse_switch};
pub(crate) use source::{redact, resolve};
pub use token::Token;
pub(crate) use token::TokenSource;
