//! Arrays and groups through the public API, on disk and in memory.

mod batches;
mod buffered;
mod damage;
mod deflated;
mod dialects;
mod embedding;
mod groups;
mod model;
mod ranges;
mod shards;
mod slips;
pub mod watched;
pub mod zipped;
