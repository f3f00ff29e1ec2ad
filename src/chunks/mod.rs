//! Where an array's chunks lie, and how they are read, written, cached and listed.

pub(crate) mod grid;
mod read;
mod snapshot;
mod write;

pub(crate) use snapshot::{ArraySnapshot, item_bytes, missing_chunk};
