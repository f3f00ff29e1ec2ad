//! A mask of booleans, and the places of a slab that it keeps.

use std::ops::Range;
use std::sync::Arc;

use super::invalid;
use crate::dtype::item_count;
use crate::error::{Error, Result};

/// Booleans in C order, packed.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mask {
    shape: Vec<u64>,
    len: usize,
    /// 64 bits each, with how many are set before them. The last word is never full.
    words: Vec<(u64, usize)>,
}

/// A mask laid over a slab. Places are numbered in C order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Overlay {
    pub mask: Arc<Mask>,
    /// How often the whole mask repeats.
    repeats: usize,
    /// How many places in a row each boolean stands for.
    width: usize,
}

impl Mask {
    pub fn new(shape: Vec<u64>, booleans: &[bool]) -> Result<Mask> {
        let len = booleans.len();
        if item_count(&shape)? != len {
            return Err(invalid(format_args!("a mask of shape {shape:?} cannot have {len} items")));
        }
        let (whole, rest) = bytemuck::cast_slice::<bool, u8>(booleans).as_chunks::<64>();
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        let (mut words, mut before) = (Vec::new(), 0);
        words.try_reserve_exact(whole.len() + 1).map_err(Error::too_large)?;
        words.extend(whole.iter().chain([&last]).map(pack).map(|word| {
            let set = word.count_ones() as usize;
            before += set;
            (word, before - set)
        }));
        Ok(Mask { shape, len, words })
    }

    /// How many of the first `len` bits are set.
    fn set_before(&self, len: usize) -> usize {
        let (word, before) = self.words[len / 64];
        before + (word & ((1 << (len % 64)) - 1)).count_ones() as usize
    }

    fn is_set(&self, bit: usize) -> bool {
        self.words[bit / 64].0 >> (bit % 64) & 1 == 1
    }

    fn for_each_set(&self, bits: Range<usize>, mut visit: impl FnMut(usize)) {
        for index in bits.start / 64..bits.end.div_ceil(64) {
            let first = index * 64;
            let mut word = self.words[index].0 & u64::MAX << bits.start.saturating_sub(first);
            word &= u64::MAX >> (first + 64).saturating_sub(bits.end);
            while word != 0 {
                visit(first + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
    }

    /// The set bit that has `number` others before it.
    fn nth_set(&self, number: usize) -> usize {
        let index = self.words.partition_point(|&(_, before)| before <= number) - 1;
        let (word, before) = self.words[index];
        index * 64
            + (before..number).fold(word, |word, _| word & (word - 1)).trailing_zeros() as usize
    }
}

/// One multiplication moves the lowest bits of eight bytes into the highest byte.
fn pack(booleans: &[u8; 64]) -> u64 {
    let byte =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    booleans
        .as_chunks()
        .0
        .iter()
        .enumerate()
        .fold(0, |word, (i, eight)| word | byte(eight) << (8 * i))
}

impl Overlay {
    /// Axes of length 1 at either end of the mask stand for the slab's whole axis.
    pub fn new(mask: Arc<Mask>, shape: &[u64]) -> Result<Overlay> {
        let own = &mask.shape;
        let end = own.iter().rposition(|&len| len != 1).map_or(0, |last| last + 1);
        let start = own.iter().position(|&len| len != 1).unwrap_or(0);
        if own.len() != shape.len() || own[start..end] != shape[start..end] {
            return Err(invalid(format_args!("a mask of shape {own:?} does not fit {shape:?}")));
        }
        let (repeats, width) = match item_count(shape)? {
            0 => (0, 1),
            _ => (item_count(&shape[..start])?, item_count(&shape[end..])?),
        };
        Ok(Overlay { mask, repeats, width })
    }

    /// How many places it keeps.
    pub fn len(&self) -> usize {
        self.repeats * self.set() * self.width
    }

    fn set(&self) -> usize {
        self.mask.set_before(self.mask.len)
    }

    /// How many places before this one it keeps.
    pub fn kept_before(&self, place: usize) -> usize {
        let (cell, within) = (place / self.width, place % self.width);
        let (repeat, bit) = (cell / self.mask.len, cell % self.mask.len);
        let begun = if self.mask.is_set(bit) { within } else { 0 };
        (repeat * self.set() + self.mask.set_before(bit)) * self.width + begun
    }

    /// Visits those of the places that it keeps, in order.
    pub fn for_each_kept(&self, places: Range<usize>, mut visit: impl FnMut(usize)) {
        let (width, len) = (self.width, self.mask.len);
        let cells = places.start / width..places.end.div_ceil(width);
        for first in (cells.start / len * len..cells.end).step_by(len) {
            let bits = cells.start.saturating_sub(first)..len.min(cells.end - first);
            self.mask.for_each_set(bits, |bit| {
                let start = (first + bit) * width;
                (start.max(places.start)..places.end.min(start + width)).for_each(&mut visit);
            });
        }
    }

    /// The kept place that has `number` others before it.
    pub fn nth_kept(&self, number: usize) -> usize {
        let (cell, set) = (number / self.width, self.set());
        let bit = cell / set * self.mask.len + self.mask.nth_set(cell % set);
        bit * self.width + number % self.width
    }
}
