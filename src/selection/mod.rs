//! What the caller asked for, and the plan that maps it onto chunks.
//!
//! A [`Selection`] is checked against a shape to give a `Region`, which a `Plan` cuts into one
//! `ChunkSelection` for each chunk. Reads and writes share these steps, so they cannot disagree about
//! edges.

mod axis;
mod bands;
mod chunk;
mod grid;
mod key;
mod listed;
mod mask;
mod nested;
mod plan;
mod points;
mod region;
mod request;
#[cfg(test)]
mod tests;
mod text;

pub use axis::Axis;
pub(crate) use bands::Bands;
#[cfg(test)]
pub(crate) use chunk::Shares;
pub(crate) use chunk::{ChunkSelection, Picks, Span};
pub use key::AxisKey;
pub(crate) use key::axis_named;
pub(crate) use plan::{ChunkTask, Plan};
pub(crate) use region::{Line, Region};
pub use request::Selection;

use crate::error::{Error, ErrorKind};

pub(crate) fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidSelection, message)
}
