//! The kernels in plain Rust: for other processors, odd item sizes and the ends of rows.
//!
//! Every unsafe function here needs what its caller in `mod.rs` checks: all that it is told to
//! move lies within buffers that do not overlap.

use std::ptr::copy_nonoverlapping;

use super::Batch;

/// Calls `$kernel::<N>` if `$size` is one of the listed constants, and else runs `$other`.
macro_rules! by_size {
    ($size:expr, [$($n:literal),*] => $kernel:ident $arguments:tt, _ => $other:expr) => {
        match $size {
            $($n => $kernel::<$n> $arguments,)*
            _ => $other,
        }
    };
}
pub(super) use by_size;

pub(super) unsafe fn copy(from: *const u8, to: *mut u8, batch: &Batch, size: usize, _: bool) {
    // SAFETY: the caller vouches for every item of the batch.
    unsafe {
        if batch.inner.is_run() {
            for (source, target) in batch.rows() {
                let len = batch.inner.count * size;
                copy_nonoverlapping(from.add(source * size), to.add(target * size), len);
            }
        } else {
            by_size!(size, [1, 2, 4, 8, 16] => copy_sized(from, to, batch),
                _ => copy_items(from, to, batch, size));
        }
    }
}

unsafe fn copy_sized<const N: usize>(from: *const u8, to: *mut u8, batch: &Batch) {
    // SAFETY: the contract is the same.
    unsafe { copy_items(from, to, batch, N) }
}

#[inline(always)]
unsafe fn copy_items(from: *const u8, to: *mut u8, batch: &Batch, size: usize) {
    // Tiles keep the cache lines of a transposition in use until they are used up.
    for tile in batch.tiles(64, 64) {
        for (source, target) in tile.rows() {
            for j in 0..tile.inner.count {
                let (source, target) = (source + j * tile.inner.from, target + j * tile.inner.to);
                // SAFETY: this is an item of the batch.
                unsafe { copy_nonoverlapping(from.add(source * size), to.add(target * size), size) }
            }
        }
    }
}

pub(super) unsafe fn interleave(planes: &[&[u8]], to: *mut u8, batch: &Batch, _: bool) {
    // SAFETY: the contract is the same.
    unsafe {
        by_size!(planes.len(), [2, 4, 8] => interleave_sized(planes, to, batch),
            _ => interleave_any(planes, to, batch));
    }
}

unsafe fn interleave_sized<const N: usize>(planes: &[&[u8]], to: *mut u8, batch: &Batch) {
    let planes: [&[u8]; N] = std::array::from_fn(|byte| planes[byte]);
    // SAFETY: the contract is the same.
    unsafe { interleave_any(&planes, to, batch) }
}

#[inline(always)]
pub(super) unsafe fn interleave_any(planes: &[&[u8]], to: *mut u8, batch: &Batch) {
    for_each_item(batch, |source, target| {
        for (byte, plane) in planes.iter().enumerate() {
            // SAFETY: this is a byte of an item of the batch.
            unsafe { *to.add(target * planes.len() + byte) = *plane.get_unchecked(source) };
        }
    });
}

pub(super) unsafe fn deinterleave(
    from: *const u8,
    to: *mut u8,
    pitch: usize,
    batch: &Batch,
    size: usize,
) {
    // SAFETY: the contract is the same.
    unsafe {
        by_size!(size, [2, 4, 8] => deinterleave_sized(from, to, pitch, batch),
            _ => deinterleave_any(from, to, pitch, batch, size));
    }
}

unsafe fn deinterleave_sized<const N: usize>(
    from: *const u8,
    to: *mut u8,
    pitch: usize,
    batch: &Batch,
) {
    // SAFETY: the contract is the same.
    unsafe { deinterleave_any(from, to, pitch, batch, N) }
}

#[inline(always)]
unsafe fn deinterleave_any(from: *const u8, to: *mut u8, pitch: usize, batch: &Batch, size: usize) {
    for_each_item(batch, |source, target| {
        for byte in 0..size {
            // SAFETY: this is a byte of an item of the batch.
            unsafe { *to.add(byte * pitch + target) = *from.add(source * size + byte) };
        }
    });
}

/// Runs have a loop of their own, which the compiler can vectorize.
#[inline(always)]
fn for_each_item(batch: &Batch, mut visit: impl FnMut(usize, usize)) {
    let inner = batch.inner;
    for (source, target) in batch.rows() {
        if inner.is_run() {
            (0..inner.count).for_each(|j| visit(source + j, target + j));
        } else {
            (0..inner.count).for_each(|j| visit(source + j * inner.from, target + j * inner.to));
        }
    }
}

/// Reads `groups` bytes from each of 8 rows that lie `pitch` apart, and writes 8 for each group.
pub(super) unsafe fn bit_unshuffle(from: *const u8, pitch: usize, to: *mut u8, groups: usize) {
    for group in 0..groups {
        // SAFETY: the caller vouches for this byte of each row, and for the group's 8 in `to`.
        unsafe {
            let rows = std::array::from_fn(|bit| *from.add(bit * pitch + group));
            to.add(8 * group).cast::<[u8; 8]>().write(transpose_bits(rows));
        }
    }
}

/// The reverse of [`bit_unshuffle`].
pub(super) unsafe fn bit_shuffle(from: *const u8, to: *mut u8, pitch: usize, groups: usize) {
    for group in 0..groups {
        // SAFETY: the caller vouches for the group's 8 bytes, and for this byte of each row.
        unsafe {
            let rows = transpose_bits(from.add(8 * group).cast::<[u8; 8]>().read());
            (0..8).for_each(|bit| *to.add(bit * pitch + group) = rows[bit]);
        }
    }
}

/// Transposes 8 × 8 bits, by swapping the off-diagonal corners of ever larger squares.
fn transpose_bits(rows: [u8; 8]) -> [u8; 8] {
    let mut bits = u64::from_le_bytes(rows);
    for (shift, mask) in [(7, 0x00aa_00aa_00aa_00aa), (14, 0xcccc_0000_cccc), (28, 0xf0f0_f0f0)] {
        let differing = (bits ^ (bits >> shift)) & mask;
        bits ^= differing ^ (differing << shift);
    }
    bits.to_le_bytes()
}

pub(super) fn swap_words(bytes: &mut [u8], width: usize) {
    by_size!(width, [2, 4, 8] => swap_sized(bytes),
        _ => bytes.chunks_exact_mut(width.max(1)).for_each(<[u8]>::reverse));
}

fn swap_sized<const N: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|word| word.reverse());
}
