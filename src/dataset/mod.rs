//! A group as xarray sees it: variables over named dimensions, labels, and physical values.

mod cf;
mod handle;
mod snapshot;
mod variable;

pub use cf::{Calendar, Date};
pub use handle::Dataset;
pub use variable::Variable;
