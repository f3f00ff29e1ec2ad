//! Maps a region to the chunks that it touches.
//!
//! A plan is addressed by number and holds nothing for each chunk of a range, so threads can share
//! one of any size.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::region::{Line, Region};
use super::{ChunkSelection, Picks, Span};

type Coords = SmallVec<[u64; 4]>;
type Pairs = Arc<[(usize, usize)]>;

/// One touched chunk.
#[derive(Clone, Debug)]
pub(crate) struct ChunkTask {
    /// The chunk's place in the grid of chunks.
    pub coords: Coords,
    pub part: ChunkSelection,
}

/// The touched chunks, each once, in C order.
#[derive(Debug)]
pub(crate) enum Plan {
    /// Each axis's cuts, with its stride in the slab.
    Grid(Vec<(AxisChunks, usize)>),
    Listed(Vec<ChunkTask>),
}

/// The touched chunks along one axis.
#[derive(Debug)]
pub(crate) enum AxisChunks {
    Strided { start: u64, step: u64, count: u64, chunk: u64 },
    Listed(Vec<(u64, Pairs)>),
}

impl Plan {
    /// The caller has checked that the region's slab, and a chunk, each fit in a `usize`.
    pub fn new(region: &Region, chunks: &[u64]) -> Plan {
        match region {
            _ if region.len() == 0 => Plan::Listed(Vec::new()),
            Region::Grid(lines) => {
                let stride = |axis: usize| lines[axis + 1..].iter().map(Line::len).product::<u64>();
                let axes = lines.iter().zip(chunks).enumerate();
                Plan::Grid(
                    axes.map(|(i, (line, &chunk))| {
                        (AxisChunks::new(line, chunk), stride(i) as usize)
                    })
                    .collect(),
                )
            }
            Region::Points { count, coords } => {
                let places = (0..*count).map(|point| {
                    let axes = coords[point * chunks.len()..].iter().zip(chunks);
                    let inside =
                        axes.clone().fold(0, |index, (at, chunk)| index * chunk + at % chunk);
                    (axes.map(|(at, chunk)| at / chunk).collect(), inside)
                });
                let pieces = by_chunk(places).map(|(coords, pairs)| ChunkTask {
                    coords,
                    part: ChunkSelection::Points(pairs),
                });
                Plan::Listed(pieces.collect())
            }
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Plan::Grid(axes) => axes.iter().map(|(cuts, _)| cuts.len()).product(),
            Plan::Listed(pieces) => pieces.len(),
        }
    }

    pub fn piece(&self, mut number: usize) -> ChunkTask {
        let axes = match self {
            Plan::Grid(axes) => axes,
            Plan::Listed(pieces) => return pieces[number].clone(),
        };
        let (mut coords, mut spans) = (Coords::new(), SmallVec::new());
        for (cuts, slab_stride) in axes.iter().rev() {
            let len = cuts.len();
            let (chunk, picks) = cuts.get(number % len);
            coords.push(chunk);
            spans.push(Span { picks, slab_stride: *slab_stride });
            number /= len;
        }
        coords.reverse();
        spans.reverse();
        ChunkTask { coords, part: ChunkSelection::Grid(spans) }
    }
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
