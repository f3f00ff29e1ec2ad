//! Each kernel, in the best instruction set and the portable one, against its definition.

use fastrand::Rng;

use super::*;

const SIZES: [usize; 8] = [1, 2, 3, 4, 8, 12, 16, 20];

fn instruction_sets() -> [Simd; 2] {
    let portable = Simd {
        #[cfg(target_arch = "x86_64")]
        avx2: false,
        #[cfg(target_arch = "aarch64")]
        neon: false,
    };
    [Simd::detect(), portable]
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Rows, a transposition or spaced items, with the pairs that it moves and a length that holds it.
fn random_batch(rng: &mut Rng) -> (Batch, Vec<(usize, usize)>, usize) {
    let (rows, columns) = (rng.usize(1..80), rng.usize(1..150));
    let (pad, spacing) = (rng.usize(0..3), rng.usize(1..3));
    let wide = columns * spacing + pad;
    let (outer, inner) = match rng.u8(0..4) {
        0 => ((1, wide), (rows + pad, 1)),
        1 => ((wide, wide), (spacing, 1)),
        _ => ((wide, columns + pad), (1, 1)),
    };
    let outer = Step { count: rows, from: outer.0, to: outer.1 };
    let inner = Step { count: columns, from: inner.0, to: inner.1 };
    let batch = Batch { from: rng.usize(0..70), to: rng.usize(0..70), outer, inner };
    let batch = if rng.bool() { batch.reversed() } else { batch };
    let row = |(from, to)| {
        (0..columns).map(move |j| (from + j * batch.inner.from, to + j * batch.inner.to))
    };
    let pairs: Vec<_> = batch.rows().flat_map(row).collect();
    let len = pairs.iter().map(|&(from, to)| from.max(to) + 1).max().unwrap();
    (batch, pairs, len)
}

fn written(len: usize, streaming: bool, write: impl FnOnce(&mut Target)) -> Vec<u8> {
    let mut bytes = vec![0; len];
    // SAFETY: the vector outlives the target, and nothing else touches it meanwhile.
    write(&mut unsafe { Target::shared(bytes.as_mut_ptr(), len, streaming) });
    bytes
}

#[test]
fn batches_move_exactly_their_items() {
    for seed in 0..240 {
        let rng = &mut Rng::with_seed(seed);
        let size = SIZES[seed as usize % SIZES.len()];
        let (batch, pairs, len) = random_batch(rng);
        let source = noise(rng, len * size);
        let (mut copied, mut joined) = (vec![0; len * size], vec![0; len * size]);
        let mut split = vec![0; len * size];
        for (from, to) in pairs {
            for byte in 0..size {
                copied[to * size + byte] = source[from * size + byte];
                joined[to * size + byte] = source[byte * len + from];
                split[byte * len + to] = source[from * size + byte];
            }
        }
        for simd in instruction_sets() {
            let (streaming, planes) = (rng.bool(), planes_of(&source, size));
            let got = written(len * size, streaming, |to| simd.copy(&source, to, batch, size));
            assert!(got == copied, "copy: {simd:?} {batch:?} {size}");
            let got = written(len * size, streaming, |to| simd.interleave(&planes, to, batch));
            assert!(got == joined, "interleave: {simd:?} {batch:?} {size}");
            let mut got = vec![0; len * size];
            simd.deinterleave(&source, &mut got, batch, size);
            assert!(got == split, "deinterleave: {simd:?} {batch:?} {size}");
        }
    }
}

#[test]
#[should_panic(expected = "fits")]
fn a_batch_outside_its_buffers_is_not_run() {
    Simd::detect().copy(&[0; 8], &mut Target::new(&mut [0; 8]), Batch::run(0, 1, 4), 2);
}

#[test]
fn shuffling_leaves_a_short_item_in_place() {
    let (mut shuffled, mut back) = ([0; 7], [0; 7]);
    shuffle(b"aAbBcCd", &mut shuffled, 2);
    unshuffle(&shuffled, &mut back, 2);
    assert_eq!((&shuffled, &back), (b"abcABCd", b"aAbBcCd"));
}

#[test]
fn bits_go_to_their_rows_and_back() {
    let rng = &mut Rng::with_seed(1);
    for len in [8, 248, 256, 264, 1000] {
        let plane = noise(rng, len);
        let mut bits = vec![0; len];
        for (i, bit) in (0..len).flat_map(|i| (0..8).map(move |bit| (i, bit))) {
            bits[(bit * len + i) / 8] |= (plane[i] >> bit & 1) << (i % 8);
        }
        for simd in instruction_sets() {
            let mut got = vec![0; len];
            simd.bit_shuffle(&plane, &mut got);
            assert_eq!(got, bits, "{simd:?}");
            let first = 8 * rng.usize(0..len / 8).min(3);
            simd.bit_unshuffle(&bits, first, &mut got[first..]);
            assert_eq!(got[first..], plane[first..], "{simd:?}");
        }
    }
}

#[test]
fn words_are_reversed() {
    for (width, simd) in SIZES.into_iter().flat_map(|w| instruction_sets().map(|s| (w, s))) {
        let mut bytes = noise(&mut Rng::with_seed(2), 37 * width);
        let expected: Vec<u8> = bytes.chunks(width).flat_map(|w| w.iter().rev().copied()).collect();
        simd.swap_words(&mut bytes, width);
        assert_eq!(bytes, expected, "{simd:?} {width}");
    }
}
