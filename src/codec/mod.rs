//! Turns stored chunks into values and back. Nothing here is async or touches a store.
//!
//! [`Pipeline`] is the way in. It reads raw chunks and Blosc frames itself, only as far as a part
//! needs them, and hands other chunks to the `chain` of filters and compressors. A `walk` pairs a
//! chunk's items with their places in a slab, and the `simd` kernels move them.

mod blosc;
mod chain;
mod fill;
mod filters;
mod output;
mod pipeline;
mod reader;
mod scratch;
mod shard;
mod simd;
mod sink;
mod streams;
mod vlen;
mod walk;

pub(crate) use output::{Claim, Output};
pub(crate) use pipeline::{Access, Chunk, Fragment, Fragments, Pipeline};
pub(crate) use shard::{ShardIndex, ShardLayout};
