//! What the caller asked for, and the plan that maps it onto chunks.

mod part;

pub(crate) use part::{Part, Picks, Span};
