//! Where an array's chunks lie, and how they are read, written, cached and listed.
//!
//! The unit of locating, retrying and swapping is the *object*: a shard, or else one chunk.

mod batch;
mod extent;
mod gather;
pub(crate) mod grid;
mod listing;
mod map;
mod read;
mod section;
mod shard;
mod shrink;
mod snapshot;
mod table;
mod write;

pub(crate) use extent::FileRange;
pub(crate) use map::ChunkMap;
pub(crate) use read::Traversal;
pub(crate) use shard::{ObjectBody, PendingShard, Spool};
pub(crate) use snapshot::{ArraySnapshot, item_bytes};
pub(crate) use table::{ChunkTable, Reference, Target};
pub(crate) use write::BandWriter;
