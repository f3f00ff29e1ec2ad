//! Worker threads, budgets, retries, hedges and compare-and-swap. It knows no array and no Zarr.

mod budget;
mod budgets;
mod cache;
mod handle;
mod pool;
mod registry;
mod request;
mod stats;
mod stopwatch;
mod tasks;
mod warnings;

pub(crate) use budget::Permit;
pub(crate) use budgets::Budgets;
pub(crate) use cache::Cached;
pub use handle::{Engine, EngineBuilder};
pub(crate) use request::{Fetched, Outdated, Policy, REOPENS, StoreClient, Update, reopening};
pub use stats::Stats;
pub(crate) use tasks::{WorkQueue, on_own_task, on_tasks, on_tasks_until_conflict, on_threads};
pub use warnings::on_warning;
pub(crate) use warnings::warn_aloud;
