//! Worker threads, budgets, retries and the cache, and the loops that read and write chunks.

mod budget;
mod cache;
mod chunks;
mod handle;
mod lanes;
mod pool;
mod read;
mod request;
mod stats;
mod write;

pub(crate) use budget::Permit;
pub(crate) use chunks::{Chunks, item_bytes, missing_chunk};
pub use handle::{Engine, EngineBuilder};
pub(crate) use lanes::on_own_task;
pub(crate) use pool::stopped;
pub(crate) use request::{Client, Fetched, Policy, Update};
pub use stats::Stats;
