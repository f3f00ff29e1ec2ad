//! Single files: npy, npz, safetensors, IDX, zipped Zarr and references.
//!
//! A file's headers give each array its metadata and one chunk, which is a byte range of the file.
//! Only a zipped Zarr store is a `Store`, since it really holds keys.

mod blob;
mod checkpoint;
mod content;
mod crc;
mod file;
mod format;
mod idx;
mod inflater;
mod json;
mod method;
pub(crate) mod npy;
mod npz;
mod open;
mod references;
pub(crate) mod safetensors;
mod streamed;
mod tensor;
mod window;
mod zip;

#[cfg(test)]
mod tests;

pub(crate) use self::file::{File, FileNode};
pub(crate) use self::format::Format;
pub(crate) use self::open::{Opened, Zip, open, open_mapped};
pub(crate) use self::tensor::byte_len;
