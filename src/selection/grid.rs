//! The chunks that a grid of positions touches. It holds nothing for each chunk of a range.

use std::sync::Arc;

use smallvec::SmallVec;

use super::chunk::Coords;
use super::region::Line;
use super::{ChunkSelection, Picks, Span};

/// Each axis's chunks, with its stride in the slab. Chunks are numbered in C order.
#[derive(Debug)]
pub(super) struct GridChunks(pub Vec<(AxisChunks, usize)>);

/// The touched chunks along one axis.
#[derive(Debug)]
pub(super) enum AxisChunks {
    Strided { start: u64, step: u64, count: u64, chunk: u64 },
    Listed(Vec<(u64, Pairs)>),
}

/// Positions in a chunk, each with its place in the slab.
type Pairs = Arc<[(usize, usize)]>;

impl GridChunks {
    /// No line is empty.
    pub fn new(lines: &[Line], chunks: &[u64]) -> GridChunks {
        let stride = |axis: usize| lines[axis + 1..].iter().map(Line::len).product::<u64>();
        let axis = |(i, (line, &chunk))| (AxisChunks::new(line, chunk), stride(i) as usize);
        GridChunks(lines.iter().zip(chunks).enumerate().map(axis).collect())
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|(axis, _)| axis.len()).product()
    }

    pub fn get(&self, mut number: usize) -> (Coords, ChunkSelection) {
        let (mut coords, mut spans) = (Coords::new(), SmallVec::new());
        for (axis, slab_stride) in self.0.iter().rev() {
            let len = axis.len();
            let (chunk, picks) = axis.get(number % len);
            coords.push(chunk);
            spans.push(Span { picks, slab_stride: *slab_stride });
            number /= len;
        }
        coords.reverse();
        spans.reverse();
        (coords, ChunkSelection::Grid(spans))
    }
}

impl AxisChunks {
    fn new(line: &Line, chunk: u64) -> AxisChunks {
        match *line {
            Line::Index(start) => AxisChunks::Strided { start, step: 1, count: 1, chunk },
            Line::Strided { start, step, count } => {
                AxisChunks::Strided { start, step, count, chunk }
            }
            Line::Listed(ref positions) => {
                let mut pairs: Vec<_> = positions.iter().copied().zip(0..).collect();
                pairs.sort_unstable();
                let (mut chunks, mut rest) = (Vec::new(), &pairs[..]);
                while let Some(&(first, _)) = rest.first() {
                    let origin = first - first % chunk;
                    let own;
                    (own, rest) = rest.split_at(rest.partition_point(|it| it.0 - origin < chunk));
                    let own = own.iter().map(|&(at, place)| ((at - origin) as usize, place));
                    chunks.push((first / chunk, own.collect()));
                }
                AxisChunks::Listed(chunks)
            }
        }
    }

    pub fn len(&self) -> usize {
        match *self {
            AxisChunks::Strided { step, count, chunk, .. } if step >= chunk => count as usize,
            AxisChunks::Strided { start, step, count, chunk } => {
                ((start + (count - 1) * step) / chunk - start / chunk + 1) as usize
            }
            AxisChunks::Listed(ref chunks) => chunks.len(),
        }
    }

    pub fn get(&self, number: usize) -> (u64, Picks) {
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
