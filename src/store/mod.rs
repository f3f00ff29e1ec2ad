//! Where bytes are kept: the [`Store`] trait, for stores of your own, and [`MemoryStore`].
//!
//! Local disk, the clouds and HTTP need nothing from here, since a path or URL picks them.

mod continuation;
mod contract;
mod descriptors;
mod direct;
mod http;
mod key;
mod local;
mod memory;
mod messages;
mod net;
mod object;
mod options;
mod per_process;
mod redirects;
mod source;
#[cfg(test)]
mod tests;
mod token;

pub use contract::{Capabilities, Store};
pub(crate) use descriptors::Descriptors;
pub(crate) use direct::{
    Claim, Direct, Private, ReadAt, Staged, StagedWriter, Uninit, as_uninit, blocking, runtime,
    write_zeros,
};
pub(crate) use key::{ancestors, beneath, check_key, join, relative, scratch_key, split};
pub(crate) use local::{content_stamp, stamp};
pub use memory::MemoryStore;
pub use messages::{
    BoxFuture, BoxStream, ByteRange, Condition, Entry, Get, List, Object, Put, Upload, Version,
};
pub(crate) use net::{asked_wait, time_to_send};
#[cfg(feature = "object_store-0_14")]
pub use object::from_object_store_0_14;
pub(crate) use options::{StoreOptions, parse_switch};
pub(crate) use per_process::PerProcess;
pub(crate) use source::{redact, resolve, split_scheme};
pub use token::Token;
pub(crate) use token::TokenSource;
