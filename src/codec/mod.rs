//! Turns stored chunks into values and back. Nothing here is async or touches a store.

mod chain;
mod filters;
mod streams;
