//! A group as xarray sees it: variables over named dimensions, labels, and physical values.

mod append;
mod cf;
mod coordinate;
mod handle;
mod index;
mod labeled;
mod ome;
mod query;
mod read;
mod snapshot;
mod statistics;
mod variable;

pub(crate) use append::Template;
pub use append::{Appended, Claim, DatasetBuilder, PendingAppend, Rows};
pub use cf::{Calendar, Date};
pub(crate) use cf::{is_float, is_integer, is_missing, nanos_in};
pub use handle::Dataset;
pub use labeled::LabeledSlab;
pub use query::{Label, Labels, Query};
pub use statistics::Statistics;
pub use variable::Variable;
