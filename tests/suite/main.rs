//! The tests of the public API. They share one binary, since each binary compiles the engine's
//! generic code and links the crate again.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod appends;
mod arrays;
mod attributes;
mod bad_input;
#[cfg(feature = "cli")]
mod cli;
mod codecs;
mod copy;
mod export;
mod files;
mod kept;
mod labels;
mod process;
mod references;
mod service;
mod slab;
mod workers;
