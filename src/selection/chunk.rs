//! The share of a selection that falls in one chunk.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

/// Pairs the selected items of one chunk with their places in a C-order slab. It is never empty.
///
/// No two parts of a selection share a place in the slab, so they can be filled at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ChunkSelection {
    /// Every combination of one pick from each of the array's axes.
    Grid(SmallVec<[Span; 4]>),
    /// Pairs of a C-order index in the chunk and an index in the slab, sorted.
    Points(Arc<[(usize, usize)]>),
}

/// One axis of a [`ChunkSelection::Grid`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub picks: Picks,
    /// Items between neighbours along this axis in the slab.
    pub slab_stride: usize,
}

/// Positions along one axis of a chunk, each with its position along that axis of the slab.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Picks {
    /// `start + i * step` goes to `slab_start + i`, for each `i` below `count`.
    Strided { start: usize, step: usize, count: usize, slab_start: usize },
    /// Sorted pairs of a position in the chunk, which may repeat, and one in the slab.
    Listed(Arc<[(usize, usize)]>),
}

impl Picks {
    pub fn len(&self) -> usize {
        match self {
            Picks::Strided { count, .. } => *count,
            Picks::Listed(pairs) => pairs.len(),
        }
    }

    /// The `i`th pair of a position in the chunk and one in the slab.
    pub fn get(&self, i: usize) -> (usize, usize) {
        match self {
            Picks::Strided { start, step, slab_start, .. } => (start + i * step, slab_start + i),
            Picks::Listed(pairs) => pairs[i],
        }
    }

    /// How many different positions of the chunk are picked.
    fn distinct(&self) -> usize {
        match self {
            Picks::Strided { count, .. } => *count,
            Picks::Listed(pairs) => distinct(pairs),
        }
    }
}

fn distinct(pairs: &[(usize, usize)]) -> usize {
    pairs.chunk_by(|a, b| a.0 == b.0).count()
}

impl ChunkSelection {
    /// All of a chunk, paired with a slab of the chunk's own shape.
    #[cfg(test)]
    pub fn whole(chunk_shape: &[usize]) -> ChunkSelection {
        let spans = chunk_shape.iter().enumerate().map(|(axis, &count)| Span {
            picks: Picks::Strided { start: 0, step: 1, count, slab_start: 0 },
            slab_stride: chunk_shape[axis + 1..].iter().product(),
        });
        ChunkSelection::Grid(spans.collect())
    }

    /// How many places of the slab it fills.
    pub fn len(&self) -> usize {
        match self {
            ChunkSelection::Grid(spans) => spans.iter().map(|span| span.picks.len()).product(),
            ChunkSelection::Points(pairs) => pairs.len(),
        }
    }

    /// Visits the runs of the slab that it covers, in the order of its picks.
    pub fn for_each_slab_run(&self, mut visit: impl FnMut(Range<usize>)) {
        fn descend(spans: &[Span], start: usize, visit: &mut impl FnMut(Range<usize>)) {
            match spans {
                [] => visit(start..start + 1),
                [Span { picks: Picks::Strided { count, slab_start, .. }, slab_stride: 1 }] => {
                    visit(start + slab_start..start + slab_start + count)
                }
                [Span { picks, slab_stride }, rest @ ..] => (0..picks.len())
                    .for_each(|i| descend(rest, start + picks.get(i).1 * slab_stride, visit)),
            }
        }
        match self {
            ChunkSelection::Grid(spans) => descend(spans, 0, &mut visit),
            ChunkSelection::Points(pairs) => pairs.iter().for_each(|&(_, at)| visit(at..at + 1)),
        }
    }

    /// The same items of the chunk, paired with a slab of those runs laid end to end.
    pub fn compacted(&self) -> ChunkSelection {
        let renumber =
            |pairs: &[(usize, usize)]| pairs.iter().map(|pair| pair.0).zip(0..).collect();
        let spans = match self {
            ChunkSelection::Grid(spans) => spans,
            ChunkSelection::Points(pairs) => return ChunkSelection::Points(renumber(pairs)),
        };
        let compact = |(axis, span): (usize, &Span)| Span {
            picks: match span.picks {
                Picks::Strided { start, step, count, .. } => {
                    Picks::Strided { start, step, count, slab_start: 0 }
                }
                Picks::Listed(ref pairs) => Picks::Listed(renumber(pairs)),
            },
            slab_stride: spans[axis + 1..].iter().map(|span| span.picks.len()).product(),
        };
        ChunkSelection::Grid(spans.iter().enumerate().map(compact).collect())
    }

    /// How many different items of the chunk it touches.
    pub fn distinct(&self) -> usize {
        match self {
            ChunkSelection::Grid(spans) => spans.iter().map(|span| span.picks.distinct()).product(),
            ChunkSelection::Points(pairs) => distinct(pairs),
        }
    }
}
