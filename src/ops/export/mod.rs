//! Writes slabs, arrays and groups as single files: npy, npz, safetensors and zipped Zarr.
//!
//! Whatever can be refused is refused before the first byte is written. A file appears whole or not
//! at all.

mod archive;
mod bundle;
mod contents;
mod entry;
mod node;
mod safetensors;
mod scatter;
mod sink;
mod write;
mod zarr;
mod zip;

#[cfg(test)]
mod tests;

pub use self::bundle::Bundle;
pub(crate) use self::node::{export, is_export};
