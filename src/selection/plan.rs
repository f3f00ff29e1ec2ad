//! Maps a region to the chunks that it touches.
//!
//! A plan is addressed by number and holds nothing for each chunk of a range, so threads can share
//! one of any size.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::region::{Line, Region};
use super::{ChunkSelection, Picks, Span};

type Coords = SmallVec<[u64; 4]>;
type Pairs = Arc<[(usize, usize)]>;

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
    /// Each axis's chunks, with its stride in the slab.
    Grid(Vec<(AxisChunks, usize)>),
    /// One axis, along which the chunks of a shard follow each other.
    Listed(Vec<ChunkTask>),
}

/// The touched chunks along one axis.
#[derive(Debug)]
enum AxisChunks {
    Strided { start: u64, step: u64, count: u64, chunk: u64 },
    Listed(Vec<(u64, Pairs)>),
}

impl Plan {
    /// The caller has checked that the region's slab, and a chunk, each fit in a `usize`.
    pub fn new(region: &Region, chunks: &[u64]) -> Plan {
        let chunks = match region {
            _ if region.len() == 0 => TouchedChunks::Listed(Vec::new()),
            Region::Grid(lines) => {
                let stride = |axis: usize| lines[axis + 1..].iter().map(Line::len).product::<u64>();
                let axis = |(i, (line, &chunk))| (AxisChunks::new(line, chunk), stride(i) as usize);
                TouchedChunks::Grid(lines.iter().zip(chunks).enumerate().map(axis).collect())
            }
            Region::Points { count, coords } => {
                let places = (0..*count).map(|point| {
                    let axes = coords[point * chunks.len()..].iter().zip(chunks);
                    let inside =
                        axes.clone().fold(0, |index, (at, chunk)| index * chunk + at % chunk);
                    (axes.map(|(at, chunk)| at / chunk).collect(), inside)
                });
                let tasks = by_chunk(places).enumerate().map(|(number, (coords, pairs))| {
                    ChunkTask { number, coords, selection: ChunkSelection::Points(pairs) }
                });
                TouchedChunks::Listed(tasks.collect())
            }
        };
        Plan { chunks, shard_bounds: None }
    }

    /// Makes its objects shards, with this many chunks along each axis.
    pub fn in_shards(mut self, chunks_per_shard: &[u64]) -> Plan {
        let bounds = match &mut self.chunks {
            TouchedChunks::Grid(axes) => {
                let axis_bounds = |((axis, _), count): (&(AxisChunks, usize), &u64)| {
                    bounds_of_runs(axis.len(), |number| axis.get(number).0 / count)
                };
                axes.iter().zip(chunks_per_shard).map(axis_bounds).collect()
            }
            TouchedChunks::Listed(tasks) => {
                let shard = |task: &ChunkTask| -> Coords {
                    task.coords.iter().zip(chunks_per_shard).map(|(at, count)| at / count).collect()
                };
                tasks.sort_by_cached_key(shard);
                tasks.iter_mut().enumerate().for_each(|(number, task)| task.number = number);
                vec![bounds_of_runs(tasks.len(), |number| shard(&tasks[number]))]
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

    pub fn task(&self, number: usize) -> ChunkTask {
        let axes = match &self.chunks {
            TouchedChunks::Grid(axes) => axes,
            TouchedChunks::Listed(tasks) => return tasks[number].clone(),
        };
        let (mut coords, mut spans, mut rest) = (Coords::new(), SmallVec::new(), number);
        for (axis, slab_stride) in axes.iter().rev() {
            let len = axis.len();
            let (chunk, picks) = axis.get(rest % len);
            coords.push(chunk);
            spans.push(Span { picks, slab_stride: *slab_stride });
            rest /= len;
        }
        coords.reverse();
        spans.reverse();
        ChunkTask { number, coords, selection: ChunkSelection::Grid(spans) }
    }

    fn lengths(&self) -> SmallVec<[usize; 4]> {
        match &self.chunks {
            TouchedChunks::Grid(axes) => axes.iter().map(|(axis, _)| axis.len()).collect(),
            TouchedChunks::Listed(tasks) => smallvec![tasks.len()],
        }
    }
}

/// The numbers at which `key` changes, between 0 and `len`, which are included.
fn bounds_of_runs<K: PartialEq>(len: usize, key: impl Fn(usize) -> K) -> Vec<usize> {
    (0..len).filter(|&at| at == 0 || key(at) != key(at - 1)).chain([len]).collect()
}

/// Sorts places, each a chunk and an index in it, into their chunks, and pairs each with its number.
fn by_chunk<C: Ord>(places: impl Iterator<Item = (C, u64)>) -> impl Iterator<Item = (C, Pairs)> {
    let mut chunks = BTreeMap::<C, Vec<_>>::new();
    for (number, (chunk, inside)) in places.enumerate() {
        chunks.entry(chunk).or_default().push((inside as usize, number));
    }
    chunks.into_iter().map(|(chunk, mut pairs)| {
        pairs.sort_unstable();
        (chunk, pairs.into())
    })
}

impl AxisChunks {
    fn new(line: &Line, chunk: u64) -> AxisChunks {
        match *line {
            Line::Index(start) => AxisChunks::Strided { start, step: 1, count: 1, chunk },
            Line::Strided { start, step, count } => {
                AxisChunks::Strided { start, step, count, chunk }
            }
            Line::Listed(ref positions) => AxisChunks::Listed(
                by_chunk(positions.iter().map(|at| (at / chunk, at % chunk))).collect(),
            ),
        }
    }

    fn len(&self) -> usize {
        match *self {
            AxisChunks::Strided { step, count, chunk, .. } if step >= chunk => count as usize,
            AxisChunks::Strided { start, step, count, chunk } => {
                ((start + (count - 1) * step) / chunk - start / chunk + 1) as usize
            }
            AxisChunks::Listed(ref chunks) => chunks.len(),
        }
    }

    fn get(&self, number: usize) -> (u64, Picks) {
        match *self {
            AxisChunks::Strided { start, step, count, chunk } => {
                let number = number as u64;
                // A step as long as a chunk may skip chunks, and never picks twice in one.
                let index = if step >= chunk {
                    (start + number * step) / chunk
                } else {
                    start / chunk + number
                };
                let origin = index * chunk;
                let first = origin.saturating_sub(start).div_ceil(step);
                let inside = start + first * step - origin;
                let picks = Picks::Strided {
                    start: inside as usize,
                    step: if step >= chunk { 1 } else { step as usize },
                    count: (chunk - inside).div_ceil(step).min(count - first) as usize,
                    slab_start: first as usize,
                };
                (index, picks)
            }
            AxisChunks::Listed(ref chunks) => {
                (chunks[number].0, Picks::Listed(chunks[number].1.clone()))
            }
        }
    }
}
