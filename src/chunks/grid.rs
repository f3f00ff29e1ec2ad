//! Boxes in a grid of chunks or of shards.

use std::iter;
use std::ops::Range;

use crate::metadata::ArrayMetadata;
use crate::selection::Region;

/// A place in a grid.
pub(crate) type Coords = Vec<u64>;

/// A box of places, as a start and an end on each axis.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cells(Vec<(u64, u64)>);

impl FromIterator<Range<u64>> for Cells {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Cells {
        Cells(ranges.into_iter().map(|range| (range.start, range.end)).collect())
    }
}

impl Cells {
    /// All the objects of an array.
    pub fn of(array: &ArrayMetadata) -> Cells {
        array.shape.iter().map(|&len| 0..len).collect::<Cells>().coarsen(array.object_shape())
    }

    /// All its chunks.
    pub fn of_chunks(array: &ArrayMetadata) -> Cells {
        array.shape.iter().map(|&len| 0..len).collect::<Cells>().coarsen(&array.chunks)
    }

    pub fn at(coords: &[u64]) -> Cells {
        coords.iter().map(|&at| at..at.saturating_add(1)).collect()
    }

    /// The smallest box around these places, of which there is at least one.
    pub fn around(places: &[Coords]) -> Cells {
        let span = |axis: usize| {
            let along = places.iter().map(|coords| coords[axis]);
            along.clone().min().unwrap_or(0)..along.max().map_or(0, |last| last + 1)
        };
        (0..places.first().map_or(0, Vec::len)).map(span).collect()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|&(start, end)| start..end)
    }

    pub fn lengths(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|&(start, end)| end.saturating_sub(start))
    }

    /// How many places it has, or `u64::MAX` if that is more.
    pub fn count(&self) -> u64 {
        self.lengths().fold(1, u64::saturating_mul)
    }

    pub fn contains(&self, coords: &[u64]) -> bool {
        self.ranges().zip(coords).all(|(range, at)| range.contains(at))
    }

    /// The cells of this size that it touches.
    pub fn coarsen(&self, size: &[u64]) -> Cells {
        let cells = |(range, &len): (Range<u64>, &u64)| range.start / len..range.end.div_ceil(len);
        self.ranges().zip(size).map(cells).collect()
    }

    /// The places inside `bounds` that it covers, if each of its own is a cell of this size.
    pub fn refine(&self, size: &[u64], bounds: &Cells) -> Cells {
        let axes = self.ranges().zip(size).zip(bounds.ranges());
        axes.map(|((range, &len), bound)| {
            let edge = |at: u64| at.saturating_mul(len).clamp(bound.start, bound.end);
            edge(range.start)..edge(range.end)
        })
        .collect()
    }

    /// The items in these objects of an array.
    pub fn items(&self, array: &ArrayMetadata) -> Cells {
        self.refine(array.object_shape(), &array.shape.iter().map(|&len| 0..len).collect())
    }

    /// The items in these chunks of an array.
    pub fn items_of_chunks(&self, array: &ArrayMetadata) -> Cells {
        self.refine(&array.chunks, &array.shape.iter().map(|&len| 0..len).collect())
    }

    pub fn region(&self) -> Region {
        Region::from_ranges(self.ranges())
    }

    /// Its places in C order.
    pub fn into_places(self) -> impl Iterator<Item = Coords> + Send {
        let first = (self.count() > 0).then(|| self.ranges().map(|range| range.start).collect());
        iter::successors(first, move |coords: &Coords| {
            let mut next = coords.clone();
            for (at, &(start, end)) in next.iter_mut().zip(&self.0).rev() {
                *at += 1;
                if *at < end {
                    return Some(next);
                }
                *at = start;
            }
            None
        })
    }
}
