//! JSON as Python reads and writes it.
//!
//! `serde_json` refuses bare `NaN` and lone surrogates and rounds big integers, so with it an edit
//! of one attribute would change its neighbours.

mod allowance;
mod attribute;
mod attributes;
mod parse;
#[cfg(test)]
mod tests;
mod text;
mod write;

pub use attribute::Attribute;
pub use attributes::Attributes;
pub(super) use parse::{MAX_NESTING, parse};
pub(super) use write::{Excerpt, stored};
