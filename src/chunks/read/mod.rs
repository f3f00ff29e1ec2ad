//! A read: selection, plan, locate, fetch, decode, scatter.

mod cached;
mod in_place;
mod job;
mod local;
mod remote;
mod run;
mod sequential;
mod sharded;
mod small;
mod stream;
mod table;

pub(crate) use stream::Traversal;
