//! The facts that `info` shows of a node.

use anyhow::Result;
use hyperslab::{Array, Node, Order};

use crate::value::{self, Value};

/// A node as it is shown.
pub(super) struct Entry {
    /// The path from the node that was asked for.
    pub path: String,
    pub node: Node,
    pub stored: Option<Stored>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Stored {
    pub bytes: u64,
    pub chunks: u64,
}

impl Stored {
    pub fn add(self, other: Stored) -> Stored {
        Stored { bytes: self.bytes.saturating_add(other.bytes), chunks: self.chunks + other.chunks }
    }
}

pub(super) fn fill_value(array: &Array) -> Result<Option<Value>> {
    Ok(array.fill_value().as_ref().map(value::all).transpose()?.and_then(|mut one| one.pop()))
}

pub(super) fn order(array: &Array) -> &'static str {
    match array.order() {
        Order::C => "C",
        Order::F => "F",
        _ => "permuted",
    }
}
