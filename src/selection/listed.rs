//! Finds the chunks that points or a mask touch, and later what they select in each.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::iter;
use std::sync::Arc;

use hashlink::DefaultHashBuilder;

use super::ChunkSelection;
use super::chunk::Coords;
use super::grid::GridChunks;
use super::mask::Overlay;

/// Pairs of numbers, gathered by the chunk that they belong to.
#[derive(Default)]
pub(super) struct Buckets(HashMap<Chunk, Vec<(usize, usize)>, DefaultHashBuilder>);

/// A chunk with its pairs, in the order in which they came.
pub(super) type Bucket = (Coords, Vec<(usize, usize)>);

/// A key that is hashed and compared number by number. As a slice, each point would cost two calls.
#[derive(Clone, Eq)]
pub(super) struct Chunk(pub Coords);

impl PartialEq for Chunk {
    fn eq(&self, other: &Chunk) -> bool {
        self.0.iter().eq(&other.0)
    }
}

impl Hash for Chunk {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|&at| state.write_u64(at));
    }
}

impl Buckets {
    #[inline(always)]
    pub fn push(&mut self, chunk: &Chunk, pair: (usize, usize)) {
        match self.0.get_mut(chunk) {
            Some(pairs) => pairs.push(pair),
            None => _ = self.0.insert(chunk.clone(), vec![pair]),
        }
    }

    pub fn into_sorted(self) -> Vec<Bucket> {
        let mut buckets = Vec::from_iter(self.0.into_iter().map(|(at, pairs)| (at.0, pairs)));
        buckets.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        buckets
    }
}

/// Pairs each point's index in its chunk with its number.
pub(super) fn of_points(count: usize, coords: &[u64], chunks: &[u64]) -> Vec<Bucket> {
    let (mut buckets, mut chunk) = (Buckets::default(), Chunk(chunks.into()));
    for number in 0..count {
        let (point, mut inside) = (&coords[number * chunks.len()..], 0);
        for ((at, len), index) in point.iter().zip(chunks).zip(&mut chunk.0) {
            (*index, inside) = (at / len, inside * len + at % len);
        }
        buckets.push(&chunk, (inside as usize, number));
    }
    buckets.into_sorted()
}

/// The chunks in which a mask keeps anything. Each has one pair: its number in the grid, and how
/// much is kept.
pub(super) fn of_mask(grid: &GridChunks, overlay: &Overlay, chunks: &[u64]) -> Vec<Bucket> {
    let bucket = |number: usize| {
        let ((coords, part), mut kept) = (grid.get(number), 0);
        part.for_each_run(chunks, &mut |_, places| {
            kept += overlay.kept_before(places.end) - overlay.kept_before(places.start);
        });
        (kept > 0).then(|| (coords, vec![(number, kept)]))
    };
    (0..grid.len()).filter_map(bucket).collect()
}

/// The `kept` items that a mask keeps of one chunk's part.
pub(super) fn masked(
    part: &ChunkSelection,
    kept: usize,
    overlay: &Overlay,
    chunks: &[u64],
) -> ChunkSelection {
    let mut pairs: Arc<[_]> = iter::repeat_n((0, 0), kept).collect();
    let mut unset = Arc::make_mut(&mut pairs).iter_mut();
    part.for_each_run(chunks, &mut |item, places| {
        let (first, mut number) = (places.start, overlay.kept_before(places.start));
        overlay.for_each_kept(places, |place| {
            unset.next().into_iter().for_each(|pair| *pair = (item + place - first, number));
            number += 1;
        });
    });
    points(pairs)
}

pub(super) fn points(mut pairs: Arc<[(usize, usize)]>) -> ChunkSelection {
    // One comparison of a wide number is far quicker than two of a pair's halves.
    Arc::make_mut(&mut pairs)
        .sort_unstable_by_key(|&(item, place)| (item as u128) << 64 | place as u128);
    ChunkSelection::Points(pairs)
}
