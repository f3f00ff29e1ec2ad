//! Turns stored chunks into values and back. Nothing here is async or touches a store.

mod blosc;
mod chain;
mod filters;
mod reader;
mod room;
mod simd;
mod streams;
