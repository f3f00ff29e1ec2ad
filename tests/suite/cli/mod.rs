//! Runs the real binary in scratch folders.

mod append;
mod cat;
mod change;
mod copy;
mod datasets;
#[cfg(unix)]
mod docs;
mod info;
mod scratch;
#[cfg(unix)]
mod terminal;
mod view;
