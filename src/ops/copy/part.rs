//! Shares the objects of a destination among processes that never talk. No two write one shard.

use super::plan::ArrayCopy;
use crate::chunks::grid::Cells;
use crate::error::{Error, Result};

/// One of several equal shares.
#[derive(Clone, Copy, Debug)]
pub(super) struct CopyPart {
    /// From 0.
    index: u64,
    pub count: u64,
}

/// A part's objects of one array. They depend on nothing but the metadata.
pub(super) struct Assignment {
    part: CopyPart,
    /// The axes that number the objects, outermost first, with their lengths.
    axes: Vec<(usize, u64)>,
    numbers: u64,
}

impl CopyPart {
    pub fn new(k: u64, n: u64) -> Result<CopyPart> {
        if k == 0 || k > n {
            return Err(Error::invalid(format_args!(
                "there is no part {k} of {n}: parts are counted from 1 up to their number"
            )));
        }
        Ok(CopyPart { index: k - 1, count: n })
    }

    /// A run of objects, cut along the axes where that least often cuts a chunk of the source too.
    pub fn assignment(self, array: &ArrayCopy) -> Assignment {
        let (from, to) = (&array.source.metadata, &array.dest.metadata);
        let mut axes: Vec<_> = Cells::of(to).lengths().enumerate().collect();
        if !array.source.is_flat() {
            axes.sort_by_key(|&(axis, _)| from.chunks[axis].div_ceil(to.object_shape()[axis]));
        }
        let mut numbers = 1_u64;
        axes.retain(|&(_, len)| numbers.checked_mul(len.max(1)).map(|all| numbers = all).is_some());
        // Otherwise the first part would get every array that is one object.
        let rotated = (u128::from(self.index) + array.number as u128) % u128::from(self.count);
        Assignment { part: CopyPart { index: rotated as u64, ..self }, axes, numbers }
    }
}

impl Assignment {
    pub fn contains(&self, coords: &[u64]) -> bool {
        let number = self.axes.iter().fold(0, |number, &(axis, len)| number * len + coords[axis]);
        let owner = u128::from(number) * u128::from(self.part.count) / u128::from(self.numbers);
        owner == u128::from(self.part.index)
    }
}
