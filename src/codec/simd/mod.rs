//! Kernels that move items: copy, transpose, shuffle, bit shuffle and byte swap.
//!
//! This file checks bounds, once for each [`Batch`], and picks the instruction set. A *plane* holds
//! the same byte of every item, which is how shuffled data is stored.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
mod batch;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod target;
#[cfg(test)]
mod tests;

pub(crate) use batch::{Batch, Step};
use smallvec::SmallVec;
pub(crate) use target::Target;

use crate::dtype::Swap;

/// The planes of some items, in the order of an item's bytes.
pub(crate) type Planes<'a> = SmallVec<[&'a [u8]; 16]>;

/// The instruction set that the kernels use.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Simd {
    #[cfg(target_arch = "x86_64")]
    avx2: bool,
    #[cfg(target_arch = "aarch64")]
    neon: bool,
}

/// Calls a kernel in the best instruction set. Both take the same arguments and contract.
macro_rules! dispatch {
    ($simd:expr, $kernel:ident($($argument:expr),*)) => {
        match $simd {
            #[cfg(target_arch = "x86_64")]
            Simd { avx2: true } => avx2::$kernel($($argument),*),
            #[cfg(target_arch = "aarch64")]
            Simd { neon: true } => neon::$kernel($($argument),*),
            _ => portable::$kernel($($argument),*),
        }
    };
}

impl Simd {
    pub fn detect() -> Simd {
        Simd {
            #[cfg(target_arch = "x86_64")]
            avx2: is_x86_feature_detected!("avx2"),
            #[cfg(target_arch = "aarch64")]
            neon: std::arch::is_aarch64_feature_detected!("neon"),
        }
    }

    /// Copies a batch of items of `size` bytes.
    pub fn copy(self, source: &[u8], target: &mut Target, batch: Batch, size: usize) {
        assert!(batch.fits(size, source.len(), target.len));
        let (from, to, batch) = (source.as_ptr(), target.start, batch.along_target());
        // SAFETY: the batch lies within both buffers, and a target overlaps no borrowed bytes.
        unsafe { dispatch!(self, copy(from, to, &batch, size, target.streaming)) }
    }

    /// Joins a batch of items from their planes.
    pub fn interleave(self, planes: &[&[u8]], target: &mut Target, batch: Batch) {
        let items = planes.iter().map(|plane| plane.len()).min().unwrap_or(0);
        assert!(batch.fits(planes.len(), items * planes.len(), target.len));
        // SAFETY: the batch lies within every plane and the target, which overlaps none of them.
        unsafe { dispatch!(self, interleave(planes, target.start, &batch, target.streaming)) }
    }

    /// Splits a batch of items into `size` planes, which lie one after another in `planes`.
    pub fn deinterleave(self, source: &[u8], planes: &mut [u8], batch: Batch, size: usize) {
        assert!(batch.fits(size, source.len(), planes.len()));
        let (from, to, pitch) = (source.as_ptr(), planes.as_mut_ptr(), planes.len() / size);
        // SAFETY: the batch lies within the source and within `size` planes of `pitch` bytes.
        unsafe { dispatch!(self, deinterleave(from, to, pitch, &batch, size)) }
    }

    /// Rebuilds `plane` from `bits`, which has a row for each bit of a byte, starting at item
    /// `first`. That and both lengths are multiples of 8.
    pub fn bit_unshuffle(self, bits: &[u8], first: usize, plane: &mut [u8]) {
        let (pitch, skip, groups) = (bits.len() / 8, first / 8, plane.len() / 8);
        assert!(skip + groups <= pitch);
        let (from, to) = (bits[skip..].as_ptr(), plane.as_mut_ptr());
        // SAFETY: each of the 8 rows has `groups` bytes after `skip`, and `plane` 8 times as many.
        unsafe { dispatch!(self, bit_unshuffle(from, pitch, to, groups)) }
    }

    /// Splits `plane`, whose length is a multiple of 8, into a row for each bit of a byte.
    pub fn bit_shuffle(self, plane: &[u8], bits: &mut [u8]) {
        assert_eq!(plane.len(), bits.len());
        let (from, to, groups) = (plane.as_ptr(), bits.as_mut_ptr(), plane.len() / 8);
        // SAFETY: both buffers hold 8 times `groups` bytes.
        unsafe { dispatch!(self, bit_shuffle(from, to, groups, groups)) }
    }

    /// Turns items from their stored byte order to little-endian, or back.
    pub fn swap(self, items: &mut [u8], swap: &Swap) {
        match swap {
            Swap::Uniform(width) => self.swap_words(items, *width),
            _ => swap.apply(items),
        }
    }

    fn swap_words(self, bytes: &mut [u8], width: usize) {
        #[allow(unused_unsafe, reason = "the portable kernel is safe")]
        // SAFETY: the kernel needs only its instruction set, which `detect` found.
        unsafe {
            dispatch!(self, swap_words(bytes, width))
        }
    }
}

/// Moves single items of `size` bytes, each from its index in the planes to its place.
pub(crate) fn pick(
    planes: &[&[u8]],
    target: &mut Target,
    pairs: impl Iterator<Item = (usize, usize)>,
    size: usize,
) {
    #[inline(always)]
    fn any(
        planes: &[&[u8]],
        to: &mut Target,
        pairs: impl Iterator<Item = (usize, usize)>,
        size: usize,
    ) {
        for (item, place) in pairs {
            let bytes = to.bytes(place * size..(place + 1) * size);
            match planes {
                [items] => _ = bytes.write_copy_of_slice(&items[item * size..][..size]),
                _ => bytes
                    .iter_mut()
                    .zip(&planes[..size])
                    .for_each(|(to, from)| _ = to.write(from[item])),
            }
        }
    }
    match size {
        1 => any(planes, target, pairs, 1),
        2 => any(planes, target, pairs, 2),
        4 => any(planes, target, pairs, 4),
        8 => any(planes, target, pairs, 8),
        _ => any(planes, target, pairs, size),
    }
}

/// Splits shuffled bytes into the planes of their whole items.
pub(crate) fn planes_of(shuffled: &[u8], item_size: usize) -> Planes<'_> {
    let items = shuffled.len() / item_size.max(1);
    (0..item_size).map(|byte| &shuffled[byte * items..][..items]).collect()
}

/// Groups the bytes of `source` by their place in an item. A last, short item is copied.
pub(crate) fn shuffle(source: &[u8], target: &mut [u8], item_size: usize) {
    if let Some((items, whole)) = copy_unshuffled_end(source, target, item_size) {
        let all = Batch::run(0, 0, items);
        Simd::detect().deinterleave(source, &mut target[..whole], all, item_size);
    }
}

/// Undoes [`shuffle`].
pub(crate) fn unshuffle(source: &[u8], target: &mut [u8], item_size: usize) {
    if let Some((items, _)) = copy_unshuffled_end(source, target, item_size) {
        let planes = planes_of(source, item_size);
        Simd::detect().interleave(&planes, &mut Target::new(target), Batch::run(0, 0, items));
    }
}

/// Copies the bytes that shuffling leaves in place. Gives the items and bytes before them, if any.
fn copy_unshuffled_end(source: &[u8], target: &mut [u8], size: usize) -> Option<(usize, usize)> {
    let items = if size > 1 { source.len() / size } else { 0 };
    let whole = items * size;
    target[whole..].copy_from_slice(&source[whole..]);
    (items > 0).then_some((items, whole))
}
