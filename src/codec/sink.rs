//! Scatters items of a fixed size to their places, and leaves them little-endian and valid.
#![allow(unsafe_code)]

use std::ops::Range;

use super::fill::Fill;
use super::reader::Reader;
use super::simd::{self, Batch, Simd, Target};
use super::walk::{ALL, Walk};
use crate::dtype::{DataType, Swap};
use crate::error::Result;
use crate::store::Uninit;

/// Where one call puts the items of one [`Walk`].
pub(super) struct Sink<'a> {
    target: Target<'a>,
    simd: Simd,
    size: usize,
    swap: &'a Swap,
    /// The items' type, if it has booleans to check.
    checked: Option<&'a DataType>,
    written: usize,
}

impl<'a> Sink<'a> {
    /// A target that streams must come with nothing to swap or check, since both read it back.
    pub fn new(
        target: Target<'a>,
        size: usize,
        swap: &'a Swap,
        checked: Option<&'a DataType>,
    ) -> Sink<'a> {
        Sink { target, simd: Simd::detect(), size, swap, checked, written: 0 }
    }

    /// Ends the writing, and tells how many items it took.
    pub fn finish(self) -> usize {
        self.written
    }

    /// Scatters `window` from the planes of the items from `first` on. Plain items are one plane.
    pub fn scatter(
        &mut self,
        walk: &Walk,
        window: Range<usize>,
        planes: &[&[u8]],
        first: usize,
    ) -> Result<()> {
        if let Some((offset, pairs)) = walk.points(window.clone()).filter(|_| self.is_plain()) {
            self.written += pairs.len();
            let pairs = pairs.iter().map(|&(item, place)| (item - first, offset + place));
            simd::pick(planes, &mut self.target, pairs, self.size);
            return Ok(());
        }
        walk.try_batches(window, |batch| {
            let batch = Batch { from: batch.from - first, ..batch };
            match planes {
                [items] => self.simd.copy(items, &mut self.target, batch, self.size),
                _ => self.simd.interleave(planes, &mut self.target, batch),
            }
            // SAFETY: both kernels write every item of the batch.
            unsafe { self.normalize(batch) }
        })
    }

    /// Reads each row of `window` into its place, from items that start at `offset`. The walk's
    /// rows must be runs.
    pub fn load(
        &mut self,
        walk: &Walk,
        window: Range<usize>,
        reader: &mut Reader,
        offset: u64,
    ) -> Result<()> {
        walk.try_batches(window, |batch| {
            assert!(batch.inner.to == 1 || batch.inner.count == 1);
            for (from, to) in batch.rows() {
                let row = self.items(to, batch.inner.count);
                let size = row.len() / batch.inner.count;
                reader.copy_to(offset + (from * size) as u64, row)?;
            }
            // SAFETY: its rows are runs, and each was filled.
            unsafe { self.normalize(batch) }
        })
    }

    pub fn fill(&mut self, walk: &Walk, fill: &Fill) {
        walk.batches(ALL, |batch| {
            batch.target_runs().for_each(|(start, count)| fill.write(self.items(start, count)));
            self.written += batch.len();
        });
    }

    fn items(&mut self, start: usize, count: usize) -> &mut Uninit {
        self.target.bytes(start * self.size..(start + count) * self.size)
    }

    /// Whether items are right as they are stored.
    fn is_plain(&self) -> bool {
        matches!(self.swap, Swap::None) && self.checked.is_none()
    }

    /// Swaps and checks a batch while it is in the cache.
    ///
    /// # Safety
    /// Every item of the batch has been written.
    unsafe fn normalize(&mut self, batch: Batch) -> Result<()> {
        self.written += batch.len();
        let (simd, swap, checked) = (self.simd, self.swap, self.checked);
        if self.is_plain() {
            return Ok(());
        }
        batch.target_runs().try_for_each(|(start, count)| {
            // SAFETY: these are items of the batch.
            let items = unsafe { self.items(start, count).assume_init_mut() };
            simd.swap(items, swap);
            checked.map_or(Ok(()), |data_type| data_type.check_booleans(items))
        })
    }
}
