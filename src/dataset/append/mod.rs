//! Appends across the arrays of a dataset, which are whole or invisible, and safe to repeat.

mod builder;
mod calls;
mod claim;
mod creation;
mod dimension;
mod labels;
mod pending;
mod protocol;
mod rows;
mod values;

pub use builder::DatasetBuilder;
pub use claim::{Appended, Claim};
pub(crate) use creation::Template;
pub use pending::PendingAppend;
pub use rows::Rows;
