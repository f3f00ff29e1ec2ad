//! Walks a region in bands: boxes whose values, laid end to end, are the region's in C order.

use super::invalid;
use super::region::{Line, Region};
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
        if let Some(axis) = (0..shape.len()).find(|&axis| row(axis) <= most.max(1)) {
            let rows = |items: u64| (items / row(axis) / multiple).max(1) * multiple;
            let to_edge = self.rows_to_edge(axis, at[axis], rows(aim), chunks);
            let len = to_edge.filter(|&len| len <= rows(most)).unwrap_or(rows(most));
            shape[..axis].fill(1);
            shape[axis] = len.min(shape[axis] - at[axis]);
        }
        Some(self.advance(at, &shape))
    }

    /// How many rows lie between row `from` of a slab axis and the first chunk edge past `least` rows.
    fn rows_to_edge(&self, axis: usize, from: u64, least: u64, chunks: &[u64]) -> Option<u64> {
        let Region::Grid(lines) = &self.region else { return None };
        let (line, &chunk) =
            lines.iter().zip(chunks).filter(|(line, _)| line.is_kept()).nth(axis)?;
        let &Line::Strided { start, step, count } = line else { return None };
        let last = start + (from.saturating_add(least).min(count) - 1) * step;
        let edge = (last / chunk + 1).checked_mul(chunk)?;
        Some((edge - start).div_ceil(step).min(count) - from)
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
