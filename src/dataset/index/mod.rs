//! Finds labels in a coordinate.

mod longitude;
mod lookup;
mod sorted;

pub(super) use longitude::is_longitude;
pub(super) use lookup::LabelIndex;
