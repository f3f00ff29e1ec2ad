//! What a writer changes in one shard.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::open::copy_of;
use super::spool::Spool;
use crate::chunks::grid::Coords;
use crate::chunks::section::Section;
use crate::error::Result;
use crate::selection::ChunkSelection;
use crate::slab::Slab;
use crate::store::ReadAt;

pub(in crate::chunks) struct ShardEdit {
    pub coords: Coords,
    /// By slot, and in order within each.
    pub changes: BTreeMap<usize, Vec<Change>>,
    pub coverage: Coverage,
    /// Nothing else writes to the array meanwhile, so the swap needs no guard.
    pub is_exclusive: bool,
}

/// How much of an object a write replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::chunks) enum Coverage {
    Part,
    /// All that lies within the array. Another writer may have grown it, and filled the rest.
    ToEdge,
    Whole,
}

/// A change to one chunk.
#[derive(Clone)]
pub(in crate::chunks) enum Change {
    /// The selected items take their values from a slab.
    Assign(Box<(ChunkSelection, Slab)>),
    /// The same, from the bytes of a slab that has just those items.
    AssignSpooled(Box<ChunkSelection>, Spooled),
    /// The chunk becomes these encoded bytes, or absent.
    Replace(Option<Spooled>),
    /// Only this many items stay along each axis.
    Trim(Vec<u64>),
}

/// Bytes that were set aside.
#[derive(Clone)]
pub(in crate::chunks) struct Spooled(Arc<Spool>, Range<u64>);

impl Spooled {
    pub fn new(spool: &Arc<Spool>, bytes: &[u8]) -> Result<Spooled> {
        let start = spool.append(bytes)?;
        Ok(Spooled(spool.clone(), start..start + bytes.len() as u64))
    }

    pub(super) fn section(&self) -> Section<&dyn ReadAt> {
        Section { whole: &*self.0, range: self.1.clone() }
    }

    pub(super) fn load(&self) -> Result<Vec<u8>> {
        copy_of(&self.section())
    }
}

impl ShardEdit {
    pub fn new(coords: Coords, coverage: Coverage) -> ShardEdit {
        ShardEdit { coords, changes: BTreeMap::new(), coverage, is_exclusive: false }
    }

    pub fn push(&mut self, slot: usize, change: Change) {
        // A shard may have millions of chunks, and most get one change.
        self.changes.entry(slot).or_insert_with(|| Vec::with_capacity(1)).push(change);
    }
}
