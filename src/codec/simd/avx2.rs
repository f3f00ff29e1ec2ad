//! The kernels in AVX2. What they do not suit goes to the portable ones.
//!
//! Every unsafe function here has the contract of its portable namesake.

use std::arch::x86_64::*;
use std::array::from_fn;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::copy_nonoverlapping;

use super::portable::{self, by_size};
use super::{Batch, Step};

const LINE: usize = 64;
/// Shorter rows are unshuffled faster through the cache, where their neighbours soon join them.
const STREAMED_ROW: usize = 4 * LINE;
/// The most rows, and bytes in a row, of the block in which a transposition is put together.
const BLOCK: (usize, usize) = (64, 256);

/// Merges the first half of the vectors with the second, `WIDTH` bytes at a time, in each lane.
///
/// Write a unit's place as its vector's number followed by its position in the lane: a round
/// rotates those bits left by one. So every shuffle and transposition is some number of rounds.
#[inline]
#[target_feature(enable = "avx2")]
fn riffle<const N: usize, const WIDTH: usize>(mut v: [__m256i; N], rounds: u32) -> [__m256i; N] {
    for _ in 0..rounds {
        let old = v;
        for i in 0..N / 2 {
            let (a, b) = (old[i], old[i + N / 2]);
            (v[2 * i], v[2 * i + 1]) = match WIDTH {
                1 => (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)),
                2 => (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)),
                4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
                _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
            };
        }
    }
    v
}

/// Loads `N` vectors, each from the place that `from` gives for its number.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load<const N: usize>(from: impl Fn(usize) -> *const u8) -> [__m256i; N] {
    let mut vectors = [_mm256_setzero_si256(); N];
    for (i, vector) in vectors.iter_mut().enumerate() {
        // SAFETY: the caller vouches for 32 bytes at each place.
        *vector = unsafe { _mm256_loadu_si256(from(i).cast()) };
    }
    vectors
}

/// Writes 32 items, given their planes. Streaming needs `to` aligned to 32 bytes.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn store_items<const N: usize, const STREAM: bool>(planes: [__m256i; N], to: *mut u8) {
    let v = riffle::<N, 1>(planes, N.ilog2());
    // In order of address, so that streaming completes one cache line after another.
    for i in 0..N {
        let vector = if i < N / 2 {
            _mm256_permute2x128_si256::<0x20>(v[2 * i], v[2 * i + 1])
        } else {
            _mm256_permute2x128_si256::<0x31>(v[2 * i - N], v[2 * i - N + 1])
        };
        // SAFETY: the caller vouches for `32 * N` bytes, and for their alignment.
        unsafe {
            let to = to.add(32 * i).cast();
            if STREAM { _mm256_stream_si256(to, vector) } else { _mm256_storeu_si256(to, vector) }
        }
    }
}

/// Reads 32 items, and gives their planes.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load_items<const N: usize>(from: *const u8) -> [__m256i; N] {
    let mut v = [_mm256_setzero_si256(); N];
    for (i, vector) in v.iter_mut().enumerate() {
        // SAFETY: the caller vouches for `32 * N` bytes.
        *vector =
            unsafe { _mm256_loadu2_m128i(from.add(16 * (N + i)).cast(), from.add(16 * i).cast()) };
    }
    riffle::<N, 1>(v, 4)
}

/// Covers `range`, which is at least `width` long, with steps of which the last may overlap.
#[inline(always)]
fn cover(range: Range<usize>, width: usize, mut visit: impl FnMut(usize)) {
    let (mut at, last) = (range.start, range.end - width);
    // With a single call, the compiler inlines `visit`.
    loop {
        visit(at);
        if at == last {
            return;
        }
        at = (at + width).min(last);
    }
}

/// The items of a row at `to` that make up whole cache lines, in multiples of `unit`.
#[inline(always)]
fn whole_lines(to: *mut u8, count: usize, size: usize, unit: usize) -> Range<usize> {
    let head = (to.addr().wrapping_neg() % LINE / size).min(count);
    head..head + (count - head) / unit * unit
}

/// Asks early for a row further on. The processor does not foresee short rows that lie far apart.
///
/// What follows this row belongs to the next chunk, and costs little while its page is open.
#[inline]
#[target_feature(enable = "avx2")]
fn prefetch_row(row: *const u8, stride: usize, len: usize) {
    let ahead = row.wrapping_add(stride.wrapping_mul(8));
    for line in 0..len.div_ceil(LINE).min(4) {
        _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(line * LINE).cast());
        _mm_prefetch::<_MM_HINT_T1>(row.wrapping_add(len + line * LINE).cast());
    }
}

#[target_feature(enable = "avx2")]
pub(super) unsafe fn copy(from: *const u8, to: *mut u8, batch: &Batch, size: usize, stream: bool) {
    let transposes = batch.inner.to == 1 && batch.outer.from == 1 && batch.outer.count > 1;
    // SAFETY: the contracts are the same.
    unsafe {
        match size {
            _ if batch.inner.is_run() => copy_rows(from, to, batch, size, stream),
            1 if transposes => transpose::<1, 16>(from, to, batch, stream),
            2 if transposes => transpose::<2, 8>(from, to, batch, stream),
            4 if transposes => transpose::<4, 4>(from, to, batch, stream),
            8 if transposes => transpose::<8, 2>(from, to, batch, stream),
            _ => portable::copy(from, to, batch, size, stream),
        }
    }
}

#[target_feature(enable = "avx2")]
unsafe fn copy_rows(from: *const u8, to: *mut u8, batch: &Batch, size: usize, stream: bool) {
    let len = batch.inner.count * size;
    for (source, target) in batch.rows() {
        // SAFETY: every access lies in the `len` bytes of this row, and `lines` is aligned.
        unsafe {
            let (from, to) = (from.add(source * size), to.add(target * size));
            if !stream {
                // What follows a lone row, such as one of a list, is seldom wanted.
                if batch.outer.count > 1 {
                    prefetch_row(from, batch.outer.from.wrapping_mul(size), len);
                }
                copy_nonoverlapping(from, to, len);
                continue;
            }
            let lines = whole_lines(to, len, 1, LINE);
            for at in lines.clone().step_by(32) {
                _mm256_stream_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()));
            }
            if lines.len() < len {
                copy_nonoverlapping(from, to, lines.start);
                copy_nonoverlapping(from.add(lines.end), to.add(lines.end), len - lines.end);
            }
        }
    }
}

/// Transposes two tiles of `T` × `T` items at a time, where `T` items fill a lane. They go through
/// a block in the first cache, so that both sides are touched in whole cache lines.
#[target_feature(enable = "avx2")]
unsafe fn transpose<const SIZE: usize, const T: usize>(
    from: *const u8,
    to: *mut u8,
    batch: &Batch,
    stream: bool,
) {
    let mut block = MaybeUninit::<[__m256i; BLOCK.0 * BLOCK.1 / 32]>::uninit();
    let block = block.as_mut_ptr().cast::<u8>();
    for tile in batch.tiles(BLOCK.0, BLOCK.1 / SIZE) {
        let (rows, columns, stride) = (tile.outer.count, tile.inner.count, tile.inner.from);
        // SAFETY: vectors stay within the tile, which fits the block. They cover all of its
        // `rows` by `columns` items before those are copied out.
        unsafe {
            if rows < 2 * T || columns < T {
                portable::copy(from, to, &tile, SIZE, false);
                continue;
            }
            cover(0..columns, T, |column| {
                cover(0..rows, 2 * T, |row| {
                    let tiles =
                        load(|i| from.add((tile.from + (column + i) * stride + row) * SIZE));
                    for (i, pair) in riffle::<T, SIZE>(tiles, T.ilog2()).into_iter().enumerate() {
                        let low = block.add(((row + i) * columns + column) * SIZE);
                        _mm256_storeu2_m128i(low.add(T * columns * SIZE).cast(), low.cast(), pair);
                    }
                });
            });
            let outer = Step { from: columns, ..tile.outer };
            let rows = Batch { from: 0, to: tile.to, outer, inner: Step::run(columns) };
            copy_rows(block, to, &rows, SIZE, stream);
        }
    }
}

#[target_feature(enable = "avx2")]
pub(super) unsafe fn interleave(planes: &[&[u8]], to: *mut u8, batch: &Batch, stream: bool) {
    let size = if batch.inner.is_run() { planes.len() } else { 0 };
    // SAFETY: the contracts are the same.
    unsafe {
        by_size!(size, [2, 4, 8, 16] => interleave_rows(planes, to, batch, stream),
            _ => portable::interleave(planes, to, batch, stream));
    }
}

#[target_feature(enable = "avx2")]
unsafe fn interleave_rows<const N: usize>(
    planes: &[&[u8]],
    to: *mut u8,
    batch: &Batch,
    stream: bool,
) {
    // A local copy stays in registers, whatever is stored through `to`.
    let mut copy: [&[u8]; N] = [&[]; N];
    copy.copy_from_slice(planes);
    let (planes, count) = (copy, batch.inner.count);
    let stream = stream && to.addr().is_multiple_of(N) && count * N >= STREAMED_ROW;
    for (source, target) in batch.rows() {
        // SAFETY: every access lies in the `count` items of this row, and `lines` is aligned.
        unsafe {
            let to = to.add(target * N);
            let lines = if stream { whole_lines(to, count, N, 32) } else { 0..0 };
            if lines.is_empty() {
                if count * N <= LINE {
                    prefetch_row(to, batch.outer.to.wrapping_mul(N), count * N);
                }
                interleave_run(&planes, source, to, 0..count);
                continue;
            }
            for at in lines.clone().step_by(32) {
                let vectors = load(|byte| planes[byte].as_ptr().add(source + at));
                store_items::<N, true>(vectors, to.add(at * N));
            }
            if lines.len() < count {
                interleave_run(&planes, source, to, 0..lines.start);
                interleave_run(&planes, source, to, lines.end..count);
            }
        }
    }
}

/// Writes `items` of the row at `to`, which starts at `source` in the planes.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn interleave_run<const N: usize>(
    planes: &[&[u8]; N],
    source: usize,
    to: *mut u8,
    items: Range<usize>,
) {
    // SAFETY: each branch reads and writes only within `items`, for which the caller vouches.
    unsafe {
        let from = |byte: usize, at: usize| planes[byte].as_ptr().add(source + at);
        if items.len() >= 32 {
            cover(items, 32, |at| store_items::<N, false>(load(|b| from(b, at)), to.add(at * N)));
        } else if items.len() >= 16 {
            // One lane takes the first 16 items and the other the last 16.
            let (first, last) = (items.start, items.end - 16);
            let mut v = [_mm256_setzero_si256(); N];
            for (byte, vector) in v.iter_mut().enumerate() {
                *vector = _mm256_loadu2_m128i(from(byte, last).cast(), from(byte, first).cast());
            }
            for (i, pair) in riffle::<N, 1>(v, N.ilog2()).into_iter().enumerate() {
                let (high, low) = (to.add(last * N + 16 * i), to.add(first * N + 16 * i));
                _mm256_storeu2_m128i(high.cast(), low.cast(), pair);
            }
        } else {
            let run = Batch::run(source + items.start, items.start, items.len());
            portable::interleave_any(planes, to, &run);
        }
    }
}

#[target_feature(enable = "avx2")]
pub(super) unsafe fn deinterleave(
    from: *const u8,
    to: *mut u8,
    pitch: usize,
    batch: &Batch,
    size: usize,
) {
    let suited = if batch.inner.is_run() && batch.inner.count >= 32 { size } else { 0 };
    // SAFETY: the contracts are the same.
    unsafe {
        by_size!(suited, [2, 4, 8, 16] => deinterleave_rows(from, to, pitch, batch),
            _ => portable::deinterleave(from, to, pitch, batch, size));
    }
}

#[target_feature(enable = "avx2")]
unsafe fn deinterleave_rows<const N: usize>(
    from: *const u8,
    to: *mut u8,
    pitch: usize,
    batch: &Batch,
) {
    for (source, target) in batch.rows() {
        // SAFETY: each step lies in this row, which has at least 32 items.
        unsafe {
            let from = from.add(source * N);
            prefetch_row(from, batch.outer.from.wrapping_mul(N), batch.inner.count * N);
            cover(0..batch.inner.count, 32, |at| {
                for (byte, plane) in load_items::<N>(from.add(at * N)).into_iter().enumerate() {
                    _mm256_storeu_si256(to.add(byte * pitch + target + at).cast(), plane);
                }
            });
        }
    }
}

/// Swaps bit `j` of each byte of vector `k` with bit `k` of the same byte of vector `j`.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose_bits(v: [__m256i; 8]) -> [__m256i; 8] {
    swap_bits::<4>(swap_bits::<2>(swap_bits::<1>(v, 0x55), 0x33), 0x0f)
}

#[inline]
#[target_feature(enable = "avx2")]
fn swap_bits<const DISTANCE: i32>(mut v: [__m256i; 8], mask: i8) -> [__m256i; 8] {
    let distance = DISTANCE as usize;
    for k in 0..8 {
        if k & distance == 0 {
            let differing = _mm256_xor_si256(_mm256_srli_epi16::<DISTANCE>(v[k]), v[k + distance]);
            let differing = _mm256_and_si256(differing, _mm256_set1_epi8(mask));
            v[k + distance] = _mm256_xor_si256(v[k + distance], differing);
            v[k] = _mm256_xor_si256(v[k], _mm256_slli_epi16::<DISTANCE>(differing));
        }
    }
    v
}

#[target_feature(enable = "avx2")]
pub(super) unsafe fn bit_unshuffle(from: *const u8, pitch: usize, to: *mut u8, groups: usize) {
    // SAFETY: each step handles 32 of the groups for which the caller vouches.
    unsafe {
        if groups < 32 {
            return portable::bit_unshuffle(from, pitch, to, groups);
        }
        cover(0..groups, 32, |at| {
            let rows = load(|bit| from.add(bit * pitch + at));
            store_items::<8, false>(transpose_bits(rows), to.add(8 * at));
        });
    }
}

#[target_feature(enable = "avx2")]
pub(super) unsafe fn bit_shuffle(from: *const u8, to: *mut u8, pitch: usize, groups: usize) {
    // SAFETY: each step handles 32 of the groups for which the caller vouches.
    unsafe {
        if groups < 32 {
            return portable::bit_shuffle(from, to, pitch, groups);
        }
        cover(0..groups, 32, |at| {
            for (bit, row) in transpose_bits(load_items(from.add(8 * at))).into_iter().enumerate() {
                _mm256_storeu_si256(to.add(bit * pitch + at).cast(), row);
            }
        });
    }
}

#[target_feature(enable = "avx2")]
pub(super) fn swap_words(bytes: &mut [u8], width: usize) {
    if !matches!(width, 2 | 4 | 8 | 16) {
        return portable::swap_words(bytes, width);
    }
    let indices = bytemuck::cast(from_fn::<u8, 32, _>(|i| ((i % 16) ^ (width - 1)) as u8));
    let (vectors, rest) = bytes.as_chunks_mut::<32>();
    for vector in vectors {
        *vector = bytemuck::cast(_mm256_shuffle_epi8(bytemuck::cast(*vector), indices));
    }
    portable::swap_words(rest, width);
}
