//! Maps a region, or several, to the chunks that they touch.
//!
//! A plan is addressed by number, so threads can share one of any size. What a chunk's selection
//! costs to spell out is left to the thread that asks for its task.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::ChunkSelection;
use super::chunk::{Coords, Shares};
use super::grid::{AxisChunks, GridChunks};
use super::listed::{self, Bucket, Buckets, Chunk};
use super::mask::Overlay;
use super::region::Region;

/// One touched chunk.
#[derive(Clone, Debug)]
pub(crate) struct ChunkTask {
    /// Its number in the plan.
    pub number: usize,
    /// The chunk's place in the grid of chunks.
    pub coords: Coords,
    pub selection: ChunkSelection,
}

/// The touched chunks, each once, and the objects that hold them. An object is a shard, or else
/// one chunk.
#[derive(Debug)]
pub(crate) struct Plan {
    chunks: TouchedChunks,
    /// For each axis of `chunks`, where each shard's chunks start, and where the last one's end.
    shard_bounds: Option<Vec<Vec<usize>>>,
}

#[derive(Debug)]
enum TouchedChunks {
    Grid(GridChunks),
    /// One axis, along which the chunks of a shard follow each other.
    Listed(Vec<Bucket>, Box<Pairs>),
}

/// What the pairs of a listed chunk stand for.
#[derive(Debug)]
enum Pairs {
    /// An index in the chunk, and one in the slab.
    Points,
    /// A chunk of this grid, and how many of its items the mask keeps.
    Masked(GridChunks, Overlay, Vec<u64>),
    /// One of these plans, which starts at its offset in the slab, and one of its chunks.
    Many(Vec<(usize, Plan)>, Arc<[u64]>),
}

impl Plan {
    /// The caller has checked that the region's slab, and a chunk, each fit in a `usize`.
    pub fn new(region: &Region, chunks: &[u64]) -> Plan {
        match region {
            _ if region.len() == 0 => Plan::listed(Vec::new(), Pairs::Points),
            Region::Grid(lines) => {
                let chunks = TouchedChunks::Grid(GridChunks::new(lines, chunks));
                Plan { chunks, shard_bounds: None }
            }
            Region::Points { count, coords } => {
                Plan::listed(listed::of_points(*count, coords, chunks), Pairs::Points)
            }
            Region::Masked(lines, overlay) => {
                let grid = GridChunks::new(lines, chunks);
                let buckets = listed::of_mask(&grid, overlay, chunks);
                Plan::listed(buckets, Pairs::Masked(grid, overlay.clone(), chunks.to_vec()))
            }
        }
    }

    /// For a slab that holds the values of each region after those of the one before.
    pub fn of_many(regions: &[Region], chunks: &[u64]) -> Plan {
        if let [region] = regions {
            return Plan::new(region, chunks);
        }
        let (mut buckets, mut plans, mut offset) = (Buckets::default(), Vec::new(), 0);
        for region in regions {
            let plan = Plan::new(region, chunks);
            (0..plan.len())
                .for_each(|own| buckets.push(&Chunk(plan.coords(own)), (plans.len(), own)));
            plans.push((offset, plan));
            offset += region.len() as usize;
        }
        Plan::listed(buckets.into_sorted(), Pairs::Many(plans, chunks.into()))
    }

    fn listed(buckets: Vec<Bucket>, pairs: Pairs) -> Plan {
        Plan { chunks: TouchedChunks::Listed(buckets, Box::new(pairs)), shard_bounds: None }
    }

    /// Makes its objects shards, with this many chunks along each axis.
    pub fn in_shards(mut self, chunks_per_shard: &[u64]) -> Plan {
        let bounds = match &mut self.chunks {
            TouchedChunks::Grid(GridChunks(axes)) => {
                let axis_bounds = |((axis, _), count): (&(AxisChunks, usize), &u64)| {
                    bounds_of_runs(axis.len(), |number| axis.get(number).0 / count)
                };
                axes.iter().zip(chunks_per_shard).map(axis_bounds).collect()
            }
            TouchedChunks::Listed(buckets, _) => {
                let shard = |(coords, _): &Bucket| -> Coords {
                    coords.iter().zip(chunks_per_shard).map(|(at, count)| at / count).collect()
                };
                buckets.sort_by_cached_key(shard);
                vec![bounds_of_runs(buckets.len(), |number| shard(&buckets[number]))]
            }
        };
        Plan { shard_bounds: Some(bounds), ..self }
    }

    /// How many chunks it touches.
    pub fn len(&self) -> usize {
        self.lengths().iter().product()
    }

    /// How many objects it touches.
    pub fn objects(&self) -> usize {
        let shards = |bounds: &Vec<Vec<usize>>| bounds.iter().map(|axis| axis.len() - 1).product();
        self.shard_bounds.as_ref().map_or_else(|| self.len(), shards)
    }

    /// The numbers of the touched chunks in one object. There is at least one.
    pub fn object(&self, mut object: usize) -> Vec<usize> {
        let Some(bounds) = &self.shard_bounds else { return vec![object] };
        let (mut numbers, mut stride) = (vec![0], 1);
        for (bounds, len) in bounds.iter().zip(self.lengths()).rev() {
            let shard = object % (bounds.len() - 1);
            let row = |at: usize| numbers.iter().map(move |inner| at * stride + inner);
            numbers = (bounds[shard]..bounds[shard + 1]).flat_map(row).collect();
            (object, stride) = (object / (bounds.len() - 1), stride * len);
        }
        numbers
    }

    pub fn tasks_of(&self, object: usize) -> impl Iterator<Item = ChunkTask> {
        self.object(object).into_iter().map(|number| self.task(number))
    }

    pub fn coords(&self, number: usize) -> Coords {
        match &self.chunks {
            TouchedChunks::Grid(grid) => grid.get(number).0,
            TouchedChunks::Listed(buckets, _) => buckets[number].0.clone(),
        }
    }

    pub fn task(&self, number: usize) -> ChunkTask {
        let (coords, selection) = match &self.chunks {
            TouchedChunks::Grid(grid) => grid.get(number),
            TouchedChunks::Listed(buckets, meaning) => {
                let (coords, pairs) = &buckets[number];
                (coords.clone(), meaning.selection(pairs))
            }
        };
        ChunkTask { number, coords, selection }
    }

    fn lengths(&self) -> SmallVec<[usize; 4]> {
        match &self.chunks {
            TouchedChunks::Grid(grid) => grid.0.iter().map(|(axis, _)| axis.len()).collect(),
            TouchedChunks::Listed(buckets, _) => smallvec![buckets.len()],
        }
    }
}

impl Pairs {
    fn selection(&self, pairs: &[(usize, usize)]) -> ChunkSelection {
        match self {
            Pairs::Points => listed::points(pairs.into()),
            Pairs::Masked(grid, overlay, chunks) => {
                let (number, kept) = pairs[0];
                listed::masked(&grid.get(number).1, kept, overlay, chunks)
            }
            Pairs::Many(plans, chunks) => {
                let part = |&(plan, number): &(usize, usize)| {
                    let (offset, plan) = &plans[plan];
                    (*offset, plan.task(number).selection)
                };
                let (parts, chunk_shape) = (pairs.iter().map(part).collect(), chunks.clone());
                ChunkSelection::Many(Arc::new(Shares { parts, chunk_shape }))
            }
        }
    }
}

/// The numbers at which `key` changes, between 0 and `len`, which are included.
fn bounds_of_runs<K: PartialEq>(len: usize, key: impl Fn(usize) -> K) -> Vec<usize> {
    (0..len).filter(|&at| at == 0 || key(at) != key(at - 1)).chain([len]).collect()
}
