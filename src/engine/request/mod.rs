//! Requests to a store, with the engine's limits, retries, timeouts and hedges around each.

mod client;
mod conditions;
mod fetch;
mod hedge;
mod retry;
mod update;

pub(crate) use client::{Outdated, Policy, StoreClient};
pub(crate) use fetch::Fetched;
pub(crate) use retry::{REOPENS, reopening};
pub(crate) use update::Update;
