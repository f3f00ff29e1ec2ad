//! The reader and the writer against c-blosc.

use fastrand::Rng;

use super::frame::Shuffle;
use super::*;
use crate::ErrorKind;
use crate::metadata::{BloscCodec, BloscShuffle};

/// Items with a noisy first byte and smooth other bytes, so that some streams are stored raw.
fn sample(rng: &mut Rng, len: usize, item_size: usize) -> Vec<u8> {
    let noisy = [0, 1, 1, item_size][rng.usize(..4)];
    (0..len).map(|i| if i % item_size < noisy { rng.u8(..) } else { (i / 700) as u8 }).collect()
}

fn decoded(frame: &[u8]) -> Result<Vec<u8>> {
    let mut out = vec![7; 100];
    decode(frame, &mut out, 1 << 30, &mut Contexts::default()).map(|()| out)
}

fn encoded(data: &[u8], item_size: usize, settings: &BloscSettings) -> Vec<u8> {
    let mut out = vec![7; 100];
    encode(data, item_size, settings, &mut out).unwrap();
    out
}

fn lz4_frame() -> (Vec<u8>, Vec<u8>) {
    let data: Vec<u8> = (0..200_000_u32).map(|i| (i / 300) as u8).collect();
    let (inner, shuffle) = (BloscCodec::Lz4, BloscShuffle::Byte);
    (encoded(&data, 2, &BloscSettings { inner, level: 1, shuffle, block_size: 0 }), data)
}

#[test]
fn frames_agree_with_c_blosc_both_ways() {
    let codecs = [
        (BloscCodec::Lz4, c"lz4"),
        (BloscCodec::Zstd, c"zstd"),
        (BloscCodec::Lz4, c"lz4"),
        (BloscCodec::Lz4Hc, c"lz4hc"),
        (BloscCodec::BloscLz, c"blosclz"),
        (BloscCodec::Zlib, c"zlib"),
    ];
    let shuffles = [
        (BloscShuffle::None, Shuffle::None),
        (BloscShuffle::Byte, Shuffle::Byte),
        (BloscShuffle::Bit, Shuffle::Bit),
    ];
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let ((inner, codec), (shuffle, c_shuffle)) =
            (codecs[rng.usize(..6)], shuffles[rng.usize(..3)]);
        let item_size = [1, 2, 3, 4, 8, 16, 17, 300][rng.usize(..8)];
        let len = [rng.usize(..200), rng.usize(..9000), 64 * rng.usize(..4000)][rng.usize(..3)];
        let level = rng.u8(0..if len < 9000 { 10 } else { 6 });
        let block_size = [0, 0, 100, 1000, 4096][rng.usize(..5)];
        let data = sample(rng, len, item_size);

        let request =
            ffi::Request { codec, level, shuffle: c_shuffle, item_size, block_len: block_size };
        let mut theirs = vec![0; len + HEADER_LEN];
        let their_len = ffi::compress(request, &data, &mut theirs).unwrap();
        assert!(decoded(&theirs).unwrap() == data, "seed {seed}");

        let ours = encoded(&data, item_size, &BloscSettings { inner, level, shuffle, block_size });
        assert!(ffi::decompress(&ours, len) == data, "seed {seed}");
        assert_eq!(ours[3..12], theirs[3..12], "seed {seed}: sizes");
        assert_eq!(ours[2] | frame::PLAIN, theirs[2] | frame::PLAIN, "seed {seed}: flags");
        assert!(ours.len() <= their_len, "seed {seed}: {} > {their_len}", ours.len());
    }
}

#[test]
fn blocks_may_be_stored_in_any_order() {
    let header = Header { flags: 0x50, item_size: 1, len: 80, block_len: 40, stored_len: 0 };
    let stream = |byte| {
        let snappy = snap::raw::Encoder::new().compress_vec(&[byte; 40]).unwrap();
        [&(snappy.len() as u32).to_le_bytes()[..], &snappy].concat()
    };
    let second = 24 + stream(2).len() as u8;
    let body = [&[second, 0, 0, 0, 24, 0, 0, 0][..], &stream(2), &stream(1)].concat();
    let header = Header { stored_len: HEADER_LEN + body.len(), ..header };
    let frame = [&header.to_bytes()[..], &body].concat();
    assert_eq!(decoded(&frame).unwrap(), [[1; 40], [2; 40]].concat());
}

#[test]
fn each_fault_is_named() {
    let (frame, _) = lz4_frame();
    let patched = |at: usize, bytes: &[u8]| {
        let mut frame = frame.clone();
        frame[at..at + bytes.len()].copy_from_slice(bytes);
        frame
    };
    let cases = [
        (frame[..9].to_vec(), "too few for its header"),
        (frame[..frame.len() - 1].to_vec(), "truncated"),
        (patched(0, &[5]), "Blosc 1 header"),
        (patched(2, &[0xe1]), "codec number 7"),
        (patched(2, &[0x23]), "no copy"),
        (patched(3, &[0]), "of zero"),
        (patched(4, &[0xff; 4]), "negative"),
        (patched(4, &[0, 0, 0, 0x20, 0, 0, 0, 0x20]), "too short to hold"),
        (patched(4, &[0, 0, 0, 0x70, 0, 0, 0, 0x70]), "at most"),
        (patched(8, &[0; 4]), "of zero"),
        (patched(8, &[2, 0, 0, 0]), "within its table"),
        (patched(20, &[0, 0, 0, 1]), "block 1 starts outside"),
        (patched(32, &[0, 0, 0, 1]), "past the end of block 0"),
    ];
    for (frame, words) in cases {
        let error = decoded(&frame).unwrap_err();
        assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn random_damage_gives_an_error_or_the_stated_length() {
    let (frame, _) = lz4_frame();
    for seed in 0..300 {
        let (rng, mut frame) = (&mut Rng::with_seed(seed), frame.clone());
        frame[rng.usize(..48)] = rng.u8(..);
        match decoded(&frame) {
            Ok(out) => assert_eq!((out.len() as u32).to_le_bytes(), frame[4..8]),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Corrupt),
        }
    }
}
