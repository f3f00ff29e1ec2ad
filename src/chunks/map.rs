//! Where an array's chunks lie.

use std::sync::Arc;

use super::extent::FileRange;

#[derive(Clone)]
pub(super) enum ChunkMap {
    /// Each under a key of its own, in the array's folder.
    Keys,
    Table(Arc<dyn ChunkTable>),
}

/// The chunks of an array that lie in files of another format.
pub(crate) trait ChunkTable: Send + Sync {
    /// `None` is an absent chunk.
    fn locate(&self, coords: &[u64]) -> Option<Arc<dyn FileRange>>;

    /// Differs for each opening of a file, so that nothing cached from another one is used.
    fn origin(&self) -> u64;
}
