//! Shards: objects that hold many chunks and an index of them.

mod contents;
mod edit;
mod open;
mod pending;
mod queue;
mod rebuild;
mod spool;
mod swap;
mod visit;

pub(crate) use contents::ObjectBody;
pub(super) use edit::{Change, Coverage, ShardEdit};
pub(crate) use pending::PendingShard;
pub(crate) use spool::Spool;
pub(super) use visit::ShardVisit;
