//! The byte shuffle in NEON, in both directions. All else goes to the portable kernels.
//!
//! Every unsafe function here has the contract of its portable namesake.

use std::arch::aarch64::*;
use std::array::from_fn;

use super::Batch;
use super::portable::{self, by_size};
pub(super) use super::portable::{bit_shuffle, bit_unshuffle, copy, swap_words};

/// The items in one step, which has a vector for each byte of an item.
const ITEMS: usize = 16;

#[target_feature(enable = "neon")]
pub(super) unsafe fn interleave(planes: &[&[u8]], to: *mut u8, batch: &Batch, stream: bool) {
    // SAFETY: the contracts are the same.
    unsafe {
        by_size!(suited(batch, planes.len()), [2, 4, 8, 16] => interleave_rows(planes, to, batch),
            _ => portable::interleave(planes, to, batch, stream));
    }
}

#[target_feature(enable = "neon")]
pub(super) unsafe fn deinterleave(
    from: *const u8,
    to: *mut u8,
    pitch: usize,
    batch: &Batch,
    size: usize,
) {
    // SAFETY: the contracts are the same.
    unsafe {
        by_size!(suited(batch, size), [2, 4, 8, 16] => deinterleave_rows(from, to, pitch, batch),
            _ => portable::deinterleave(from, to, pitch, batch, size));
    }
}

/// The size of an item, or 0 unless the rows are runs that fill a step.
fn suited(batch: &Batch, size: usize) -> usize {
    if batch.inner.is_run() && batch.inner.count >= ITEMS { size } else { 0 }
}

/// The first item of each step, in the source and in the target. A row's last step may overlap.
fn steps(batch: &Batch) -> impl Iterator<Item = (usize, usize)> + use<> {
    let count = batch.inner.count;
    let starts = (0..count).step_by(ITEMS).map(move |at| at.min(count - ITEMS));
    batch.rows().flat_map(move |(from, to)| starts.clone().map(move |at| (from + at, to + at)))
}

#[target_feature(enable = "neon")]
unsafe fn interleave_rows<const N: usize>(planes: &[&[u8]], to: *mut u8, batch: &Batch) {
    let planes: [*const u8; N] = from_fn(|byte| planes[byte].as_ptr());
    for (source, target) in steps(batch) {
        // SAFETY: a step lies within a row of the batch, in every plane and in the target.
        unsafe {
            let mut v: [uint8x16_t; N] = from_fn(|byte| vld1q_u8(planes[byte].add(source)));
            for _ in 0..N.ilog2() {
                v = from_fn(|i| match (v[i / 2], v[i / 2 + N / 2]) {
                    (a, b) if i % 2 == 0 => vzip1q_u8(a, b),
                    (a, b) => vzip2q_u8(a, b),
                });
            }
            (0..N).for_each(|i| vst1q_u8(to.add(target * N + i * ITEMS), v[i]));
        }
    }
}

#[target_feature(enable = "neon")]
unsafe fn deinterleave_rows<const N: usize>(
    from: *const u8,
    to: *mut u8,
    pitch: usize,
    batch: &Batch,
) {
    for (source, target) in steps(batch) {
        // SAFETY: a step lies within a row of the batch, in the source and in every plane.
        unsafe {
            let mut v: [uint8x16_t; N] = from_fn(|i| vld1q_u8(from.add(source * N + i * ITEMS)));
            for _ in 0..N.ilog2() {
                v = from_fn(|i| match (v[2 * i % N], v[2 * i % N + 1]) {
                    (a, b) if i < N / 2 => vuzp1q_u8(a, b),
                    (a, b) => vuzp2q_u8(a, b),
                });
            }
            (0..N).for_each(|byte| vst1q_u8(to.add(byte * pitch + target), v[byte]));
        }
    }
}
