//! JSON as Python reads and writes it.
//!
//! `serde_json` refuses bare `NaN` and lone surrogates and rounds big integers, so with it an edit
//! of one attribute would change its neighbours.

mod attribute;
mod attributes;
mod budget;
mod parse;
#[cfg(test)]
mod tests;
mod text;
mod value;
mod write;

pub(super) use parse::{MAX_NESTING, parse};
pub use value::{Attribute, Attributes};
pub(super) use write::{Excerpt, stored};
