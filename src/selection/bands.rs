//! Walks a region in bands: boxes whose values, laid end to end, are the region's in C order.
//! Or in blocks, which are the same in the grid of chunks.

use std::ops::Range;

use super::invalid;
use super::region::Region;
use crate::error::Result;

/// What is left of a region.
#[derive(Debug)]
pub(crate) struct Bands {
    region: Region,
    /// The shape of the whole region's slab.
    shape: Vec<u64>,
    /// Where the next band starts in that slab.
    next: Option<Vec<u64>>,
}

impl Bands {
    pub fn new(region: Region) -> Bands {
        let shape = region.shape();
        let next = (region.len() > 0).then(|| vec![0; shape.len()]);
        Bands { region, shape, next }
    }

    /// Where the next band starts, unless the region is used up.
    pub fn position(&self) -> Option<&[u64]> {
        self.next.as_deref()
    }

    /// The next band, of about `aim` items and at most `most`. It ends on a chunk's edge if it can,
    /// so that no chunk is decoded more often than `most` forces. Sizes are rounded to a
    /// `multiple` of rows, which keeps packed values on whole bytes.
    pub fn next_by_size(
        &mut self,
        chunks: &[u64],
        aim: u64,
        most: u64,
        multiple: u64,
    ) -> Option<Region> {
        let at = self.next.clone()?;
        let row = |axis: usize| self.shape[axis + 1..].iter().copied().fold(1, u64::saturating_mul);
        let mut shape = self.shape.clone();
        // A row that was begun under a lower limit is finished first.
        let begun = at.iter().rposition(|&at| at > 0).unwrap_or(0);
        if let Some(axis) = (begun..shape.len()).find(|&axis| row(axis) <= most.max(1)) {
            let rows = |items: u64| (items / row(axis) / multiple).max(1) * multiple;
            let last = at[axis].saturating_add(rows(aim)).min(shape[axis]) - 1;
            let to_edge = self.in_same_chunk(axis, last, chunks).map(|rows| rows.end - at[axis]);
            let len = to_edge.filter(|&len| len <= rows(most)).unwrap_or(rows(most));
            shape[..axis].fill(1);
            shape[axis] = len.min(shape[axis] - at[axis]);
        }
        Some(self.advance(at, &shape))
    }

    /// The next box of whole chunks. It has about `aim` items, or more until they lie in runs of `run`,
    /// and at most `most` unless one chunk has more.
    pub fn next_block(&mut self, chunks: &[u64], aim: u64, most: u64, run: u64) -> Option<Region> {
        let at = self.next.clone()?;
        let chunk_at = |axis, row| self.in_same_chunk(axis, row, chunks).unwrap_or(row..row + 1);
        let product = |lens: &[u64]| lens.iter().copied().fold(1, u64::saturating_mul);
        let mut shape: Vec<u64> =
            at.iter().enumerate().map(|(axis, &at)| chunk_at(axis, at).end - at).collect();
        for axis in (0..shape.len()).rev() {
            let inner = product(&shape[axis + 1..]);
            let row = inner.saturating_mul(product(&shape[..axis]));
            let end = at[axis].saturating_add((aim / row).max(run / inner).min(most / row));
            let end =
                if end < self.shape[axis] { chunk_at(axis, end).start } else { self.shape[axis] };
            shape[axis] = shape[axis].max(end.saturating_sub(at[axis]));
            if shape[axis] < self.shape[axis] {
                break;
            }
        }
        Some(self.advance(at, &shape))
    }

    /// The rows of a slab axis that lie in one chunk with this one. Points have no such rows.
    fn in_same_chunk(&self, axis: usize, row: u64, chunks: &[u64]) -> Option<Range<u64>> {
        let Region::Grid(lines) = &self.region else { return None };
        let (line, &chunk) =
            lines.iter().zip(chunks).filter(|(line, _)| line.is_kept()).nth(axis)?;
        Some(line.in_same_chunk(row, chunk))
    }

    /// The next band, for a slab of this shape. Axes that the shape lacks in front count as 1.
    pub fn next_by_shape(&mut self, given: &[u64]) -> Result<Region> {
        let whole = &self.shape;
        let Some(at) = self.next.clone() else {
            return Err(invalid(format_args!(
                "the slabs hold more than the selection's {whole:?}"
            )));
        };
        let shape = [&vec![1; whole.len().saturating_sub(given.len())], given].concat();
        let first = shape.iter().position(|&len| len != 1).unwrap_or(shape.len());
        let fits = |axis: usize| {
            shape[axis] <= whole[axis] - at[axis] && (axis <= first || shape[axis] == whole[axis])
        };
        if shape.len() != whole.len() || !(0..shape.len()).all(fits) {
            let problem =
                format!("a slab of shape {given:?} cannot continue {whole:?} at {at:?} in C order");
            return Err(invalid(problem));
        }
        Ok(self.advance(at, &shape))
    }

    fn advance(&mut self, mut at: Vec<u64>, shape: &[u64]) -> Region {
        let band = self.region.slice(&at, shape);
        self.next = None;
        for axis in (0..at.len()).rev() {
            at[axis] = (at[axis] + shape[axis]) % self.shape[axis];
            if at[axis] != 0 {
                self.next = Some(at);
                break;
            }
        }
        band
    }
}
