//! Arrays and groups through the public API, on disk and in memory.
#![allow(clippy::unwrap_used, clippy::panic)]

mod damage;
mod dialects;
mod groups;
mod model;
mod ranges;
mod slips;
mod watched;
mod zipped;
