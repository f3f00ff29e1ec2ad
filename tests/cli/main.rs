//! Runs the real binary in scratch folders.

#![cfg(feature = "cli")]
#![allow(clippy::unwrap_used)]

mod cat;
mod change;
mod copy;
#[cfg(unix)]
mod docs;
mod info;
mod scratch;
#[cfg(unix)]
mod terminal;
mod view;
