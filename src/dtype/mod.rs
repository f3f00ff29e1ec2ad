//! Data types, their spellings, and the Rust types that stand for them.

mod data_type;
mod descr;
mod element;
mod float;
mod index;
pub(crate) mod python_literal;
mod record;
mod swap;
#[cfg(test)]
mod tests;
mod time;
mod type_string;

pub use data_type::{DataType, Field, Fields};
pub(crate) use descr::{Descr, Dialect};
pub use element::{Complex, Element};
pub(crate) use float::{SmallFloat, f16_from_f64};
pub use index::{Index, IntoShape};
pub(crate) use index::{item_count, length};
pub use swap::ByteOrder;
pub(crate) use swap::Swap;
pub use time::{TimeStep, TimeUnit};
