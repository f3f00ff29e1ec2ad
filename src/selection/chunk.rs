//! The share of a selection that falls in one chunk.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

/// A place in a grid.
pub(super) type Coords = SmallVec<[u64; 4]>;

/// Pairs the selected items of one chunk with their places in a C-order slab. It is never empty.
///
/// No two parts of a selection share a place in the slab, so they can be filled at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ChunkSelection {
    /// Every combination of one pick from each of the array's axes.
    Grid(SmallVec<[Span; 4]>),
    /// Pairs of a C-order index in the chunk and an index in the slab, sorted.
    Points(Arc<[(usize, usize)]>),
    /// The shares of several selections, which may overlap in the chunk.
    Many(Arc<Shares>),
}

/// The content of a [`ChunkSelection::Many`].
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Shares {
    /// Each with the place from which it counts in the slab, in ascending order.
    pub parts: Vec<(usize, ChunkSelection)>,
    pub chunk_shape: Arc<[u64]>,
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
            ChunkSelection::Many(shares) => shares.parts.iter().map(|(_, part)| part.len()).sum(),
        }
    }

    /// Visits the runs that are contiguous in both a C-order chunk of this shape and the slab, in
    /// the order of its picks. Each is its first item in the chunk, and its places in the slab.
    pub fn for_each_run(&self, shape: &[u64], visit: &mut dyn FnMut(usize, Range<usize>)) {
        match self {
            ChunkSelection::Grid(spans) => descend(spans, shape, (0, 0), visit),
            ChunkSelection::Points(pairs) => {
                pairs.iter().for_each(|&(item, place)| visit(item, place..place + 1))
            }
            ChunkSelection::Many(shares) => {
                for (offset, part) in &shares.parts {
                    let moved = |places: Range<usize>| offset + places.start..offset + places.end;
                    part.for_each_run(shape, &mut |item, places| visit(item, moved(places)));
                }
            }
        }
    }

    /// The same items of the chunk, paired with a slab of those runs laid end to end.
    pub fn compacted(&self) -> ChunkSelection {
        let renumber =
            |pairs: &[(usize, usize)]| pairs.iter().map(|pair| pair.0).zip(0..).collect();
        let spans = match self {
            ChunkSelection::Grid(spans) => spans,
            ChunkSelection::Points(pairs) => return ChunkSelection::Points(renumber(pairs)),
            ChunkSelection::Many(shares) => {
                let parts = shares.parts.iter().scan(0, |end, (_, part)| {
                    *end += part.len();
                    Some((*end - part.len(), part.compacted()))
                });
                let (parts, chunk_shape) = (parts.collect(), shares.chunk_shape.clone());
                return ChunkSelection::Many(Arc::new(Shares { parts, chunk_shape }));
            }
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
            ChunkSelection::Many(shares) => {
                // A bit for each item, since a list of runs can be far larger than the chunk.
                let items = shares.chunk_shape.iter().product::<u64>() as usize;
                let (mut seen, mut count) = (vec![0_u64; items.div_ceil(64)], 0);
                self.for_each_run(&shares.chunk_shape, &mut |mut item, places| {
                    let end = item + places.len();
                    while item < end {
                        let len = (64 - item % 64).min(end - item);
                        let bits = (u64::MAX >> (64 - len)) << (item % 64);
                        count += (bits & !seen[item / 64]).count_ones() as usize;
                        seen[item / 64] |= bits;
                        item += len;
                    }
                });
                count
            }
        }
    }
}

/// `base` is the row of the chunk that the outer axes have picked, and its start in the slab.
fn descend(
    spans: &[Span],
    shape: &[u64],
    base: (usize, usize),
    visit: &mut dyn FnMut(usize, Range<usize>),
) {
    let [Span { picks, slab_stride }, rest @ ..] = spans else {
        return visit(base.0, base.1..base.1 + 1);
    };
    let at = |i: usize| {
        let (position, place) = picks.get(i);
        (base.0 * shape[0] as usize + position, base.1 + place * slab_stride)
    };
    match (picks, rest) {
        (Picks::Strided { step: 1, count, .. }, []) if *slab_stride == 1 => {
            let (item, place) = at(0);
            visit(item, place..place + count)
        }
        _ => (0..picks.len()).for_each(|i| descend(rest, &shape[1..], at(i), visit)),
    }
}
