//! Where an array's chunks lie.

use std::sync::Arc;

use super::extent::FileRange;
use super::grid::Coords;
use super::table::ChunkTable;
use crate::codec::ShardLayout;
use crate::error::Result;
use crate::metadata::ShardSpec;

/// Where the objects lie, be they chunks or shards.
#[derive(Clone)]
pub(crate) enum ChunkMap {
    /// Each under a key of its own, in the array's folder.
    Keys,
    /// The one chunk of an array in a single file.
    File(Arc<dyn FileRange>),
    /// Wherever their references say.
    Table(Arc<dyn ChunkTable>),
}

/// Which shard holds a chunk, and in which slot of its index.
pub(crate) struct Shards {
    pub(super) layout: ShardLayout,
    /// A shard's chunks along each axis.
    pub counts: Vec<u64>,
}

impl Shards {
    pub(super) fn new(spec: &ShardSpec, chunks: &[u64]) -> Result<Shards> {
        Ok(Shards { layout: ShardLayout::new(spec, chunks)?, counts: spec.chunk_counts(chunks)? })
    }

    pub fn shard(&self, chunk: &[u64]) -> Coords {
        chunk.iter().zip(&self.counts).map(|(at, count)| at / count).collect()
    }

    pub(super) fn slot(&self, chunk: &[u64]) -> usize {
        let inside = chunk.iter().zip(&self.counts).map(|(at, count)| at % count);
        self.layout.slot(&inside.collect::<smallvec::SmallVec<[u64; 4]>>())
    }

    pub(super) fn chunk(&self, shard: &[u64], slot: usize) -> Coords {
        let axes = self.layout.coords(slot).into_iter().zip(shard).zip(&self.counts);
        axes.map(|((inside, at), count)| at * count + inside).collect()
    }
}
