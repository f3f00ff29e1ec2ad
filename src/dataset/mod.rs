//! A group as xarray sees it: variables over named dimensions, labels, and physical values.

mod cf;
mod coordinate;
mod handle;
mod index;
mod labeled;
mod query;
mod read;
mod snapshot;
mod statistics;
mod variable;

pub use cf::{Calendar, Date};
pub use handle::Dataset;
pub use labeled::LabeledSlab;
pub use query::{Label, Labels, Query};
pub use statistics::Statistics;
pub use variable::Variable;
