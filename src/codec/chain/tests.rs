use serde_json::{Value, json};

use super::*;
use crate::dtype::DataType;
use crate::metadata::Compressor;

const COMPRESSORS: [&str; 8] = [
    "zlib:1",
    "gzip",
    "zstd",
    "lz4",
    "bz2:1",
    "lzma:0",
    "blosc",
    r#"{"id": "lzma", "format": 2, "preset": 0}"#,
];

fn compressor(text: &str) -> Codec {
    text.parse::<Compressor>().unwrap().into()
}

fn codec(configuration: Value) -> Codec {
    Codec::from_v2(&configuration).unwrap()
}

fn chain(codecs: &[Codec], dtype: &str, len: impl Into<Option<usize>>) -> Chain {
    Chain::new(codecs, &Descr::parse(dtype).unwrap(), len.into()).unwrap()
}

fn encode(chain: &Chain, chunk: &[u8]) -> Result<Vec<u8>> {
    chain.encode(chunk, &mut ChainScratch::default()).map(<[u8]>::to_vec)
}

fn decode(chain: &Chain, stored: &[u8]) -> Result<Vec<u8>> {
    chain.decode(stored, None, &mut ChainScratch::default()).map(|decoded| decoded.bytes.to_vec())
}

fn sample(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|index| (index / 64) as u8 ^ random.u8(..2)).collect()
}

fn compressed(text: &str, chunk: &[u8]) -> Vec<u8> {
    encode(&chain(&[compressor(text)], "|u1", chunk.len()), chunk).unwrap()
}

/// The file holds chunks that numcodecs 0.16 encoded, and what it decodes them to if that differs.
#[test]
fn chunks_match_numcodecs_bit_for_bit() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("numcodecs.json")).unwrap();
    let mut scratch = ChainScratch::default();
    for case in &cases {
        let bytes = |name: &str| {
            let hex = case.get(name).unwrap_or(&case["chunk"]).as_str().unwrap();
            let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
            (0..hex.len()).step_by(2).map(byte).collect::<Vec<u8>>()
        };
        let (chunk, stored, about) = (bytes("chunk"), bytes("stored"), &case["codecs"]);
        let codecs: Vec<Codec> = about.as_array().unwrap().iter().cloned().map(codec).collect();
        let chain = chain(&codecs, case["dtype"].as_str().unwrap(), chunk.len());
        let decoded = chain.decode(&stored, None, &mut scratch).unwrap();
        assert!(decoded.bytes == bytes("decoded"), "decoding with {about}");
        let encoded = chain.encode(&chunk, &mut scratch).unwrap();
        if case["compressed"] == true {
            assert_eq!(decode(&chain, encoded).unwrap(), chunk, "{about}");
        } else {
            assert!(encoded == stored, "encoding with {about}");
        }
    }
}

#[test]
fn any_two_compressors_chain_with_one_scratch() {
    let mut scratch = ChainScratch::default();
    for (first, second) in COMPRESSORS.into_iter().flat_map(|a| COMPRESSORS.map(|b| (a, b))) {
        let codecs = [Codec::delta(), compressor(first), Codec::crc32(), compressor(second)];
        for (len, known) in [(5000, true), (2, true), (3000, false)] {
            let (chain, chunk) = (chain(&codecs, "<i2", known.then_some(len)), sample(len));
            let stored = chain.encode(&chunk, &mut scratch).unwrap().to_vec();
            let decoded = chain.decode(&stored, None, &mut scratch).unwrap();
            assert!(decoded.bytes == chunk, "{first}, {second}");
        }
    }
}

#[test]
fn noise_fits_the_bound_and_zeros_outgrow_the_first_buffer() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..70_000).map(|_| random.u8(..)).collect();
    for text in COMPRESSORS.into_iter().chain(["gzip:0", "gzip:1"]) {
        for (chunk, known) in
            [(&noise, true), (&vec![0; 5 << 20], true), (&vec![0; 1 << 20], false)]
        {
            let chain = chain(&[compressor(text)], "|u1", known.then_some(chunk.len()));
            let stored = encode(&chain, chunk).unwrap();
            assert!(stored.len() as u64 <= chain.max_stored_len());
            assert!(decode(&chain, &stored).unwrap() == *chunk, "{text}");
        }
    }
}

#[test]
fn cut_and_wrongly_sized_chunks_are_refused_by_name() {
    for text in COMPRESSORS {
        let chain = chain(&[compressor(text)], "|u1", 600);
        let sound = compressed(text, &sample(600));
        let cuts = (0..sound.len()).map(|len| sound[..len].to_vec());
        for stored in cuts.chain([599, 601, 90_000].map(|len| compressed(text, &sample(len)))) {
            let error = decode(&chain, &stored).expect_err(text);
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
            assert!(error.to_string().starts_with(compressor(text).name()), "{error}");
        }
    }
    let error = decode(&chain(&[], "|u1", 600), b"version https://git-lfs.github.com/spec/v1");
    assert!(error.unwrap_err().to_string().contains("LFS"));
}

#[test]
fn a_changed_byte_never_gets_past_a_checksum() {
    let checked = ["zlib", "gzip", "bz2:1", "lzma:0", r#"{"id": "zstd", "checksum": true}"#];
    let filters = [Codec::crc32(), Codec::crc32c(), Codec::adler32(), Codec::fletcher32()];
    let chunk = sample(200);
    for codec in checked.map(compressor).into_iter().chain(filters) {
        let chain = chain(std::slice::from_ref(&codec), "|u1", chunk.len());
        let sound = encode(&chain, &chunk).unwrap();
        for index in 0..sound.len() {
            let mut stored = sound.clone();
            stored[index] ^= 0x14;
            assert!(decode(&chain, &stored).ok().is_none_or(|bytes| bytes == chunk), "{codec}");
        }
    }
}

#[test]
fn joined_streams_are_one_chunk() {
    let chunk = sample(900);
    for text in ["gzip", "zstd", "bz2", "lzma"] {
        let stored: Vec<u8> = chunk.chunks(300).flat_map(|part| compressed(text, part)).collect();
        assert_eq!(decode(&chain(&[compressor(text)], "|u1", 900), &stored).unwrap(), chunk);
    }
}

#[test]
fn a_claimed_size_allocates_nothing() {
    let huge = 2_000_000_000_u32;
    for text in COMPRESSORS {
        let mut stored = compressed(text, &sample(100));
        if text == "lz4" {
            stored[..4].copy_from_slice(&huge.to_le_bytes());
        }
        let (chain, mut scratch) =
            (chain(&[compressor(text)], "|u1", huge as usize), ChainScratch::default());
        assert_eq!(
            chain.decode(&stored, None, &mut scratch).unwrap_err().kind(),
            ErrorKind::Corrupt
        );
        assert!(scratch.front.capacity() < 5 << 20, "{text}");
    }
}

#[test]
fn decoding_stops_early_only_where_no_check_is_skipped() {
    let (chunk, mut scratch) = (sample(1 << 20), ChainScratch::default());
    let with_checksum = r#"{"id": "zstd", "checksum": true}"#;
    for (text, len) in [("lz4", 999), ("zstd", 999), (with_checksum, 1 << 20), ("zlib:1", 1 << 20)]
    {
        let (exact, stored) =
            (chain(&[compressor(text)], "|u1", 1 << 20), compressed(text, &chunk));
        assert!(
            exact.decode(&stored, Some(&Walk::run(999)), &mut scratch).unwrap().bytes
                == &chunk[..len]
        );
        assert!(exact.decode(&stored, None, &mut scratch).unwrap().bytes == chunk);
        let larger = chain(&[compressor(text)], "|u1", 2 << 20);
        assert!(larger.decode(&stored, Some(&Walk::run(999)), &mut scratch).is_err(), "{text}");
    }
}

#[test]
fn a_leading_shuffle_by_the_item_size_is_left_to_the_caller() {
    let mut scratch = ChainScratch::default();
    for codecs in [vec![Codec::shuffle()], vec![Codec::shuffle(), compressor("lz4")]] {
        let chain = chain(&codecs, "<u2", 6);
        let stored = encode(&chain, &[1, 2, 3, 4, 5, 6]).unwrap();
        let decoded = chain.decode(&stored, Some(&Walk::run(2)), &mut scratch).unwrap();
        assert_eq!((decoded.bytes, decoded.shuffled), (&[1, 3, 5, 2, 4, 6][..], true));
        assert!(chain.decode(&stored[1..], None, &mut scratch).is_err());
    }
}

#[test]
fn values_that_a_filter_would_change_are_refused() {
    let floats = |values: &[f32]| values.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
    let ints = |values: &[i32]| values.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
    let scaled = |scale| Codec::fixed_scale_offset(0.0, scale, DataType::UInt8);
    let narrow_delta = codec(json!({"id": "delta", "astype": "|i1"}));
    let of_times = codec(json!({"id": "delta", "dtype": "<m8[s]"}));
    let late = [vec![0; 700], vec![256]].concat();
    for (codec, dtype, chunk, words) in [
        (
            Codec::astype(DataType::UInt8),
            "<i4",
            ints(&late),
            "astype: the value 256 cannot be stored as uint8",
        ),
        (Codec::astype(DataType::UInt8), "<f4", floats(&[-0.5, 255.9, -1.0]), "value -1.0"),
        (Codec::astype(DataType::Int16), "<f4", floats(&[f32::NAN]), "value NaN"),
        (Codec::astype(DataType::Float16), "<f4", floats(&[65519.0, 65520.0]), "value 65520.0"),
        (Codec::astype(DataType::Float32), "<i4", ints(&[i32::MAX]), "value 2147483647"),
        (scaled(10.0), "<f4", floats(&[25.5, 25.6]), "value 25.6"),
        (scaled(0.1), "|u1", vec![250, 255], "value 255"),
        (narrow_delta, "<i4", ints(&[100, 227, 355]), "step from 227 to 355"),
        (Codec::delta(), "<f4", floats(&[1.0, f32::NAN, f32::NAN, 3.0]), "step from NaN to 3.0"),
        (Codec::delta(), "|b1", vec![0, 1, 0], "step from 1 to 0"),
        (Codec::packbits(), "|u1", vec![0, 1, 2], "other than 0 and 1"),
        (Codec::astype(DataType::Float32), "<c8", floats(&[1.0, 0.0, 1.0, 2.0]), "item 1"),
        (Codec::astype(DataType::FixedBytes(2)), "|S3", b"ab\0abc".to_vec(), "item 1"),
        (Codec::astype(DataType::FixedBytes(2)), "<i4", ints(&[99, 100]), "item 1"),
        (Codec::astype(DataType::Float32), "|S2", b"1\0".to_vec(), "item 0"),
        (Codec::astype("M8[ns]".parse().unwrap()), "<M8[Y]", ints(&[292, 0, 293, 0]), "item 1"),
        (of_times, "<m8[s]", ints(&[1, 0, 0, i32::MIN, 2, 0]), "-9223372036854775808 to 2"),
        (Codec::quantize(3), "<f4", floats(&[3e38]), "value 3e38"),
        (Codec::bitround(2), "<f4", floats(&[f32::MAX]), "rounds to infinity"),
    ] {
        let error = encode(&chain(&[codec], dtype, chunk.len()), &chunk).expect_err(words);
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(words), "{error}");
    }
    let nan = floats(&[f32::NAN]);
    assert_eq!(encode(&chain(&[Codec::bitround(0)], "<f4", 4), &nan).unwrap(), nan);
}

#[test]
fn a_member_is_inflated_checked_and_cut() {
    let file = sample(100);
    let gzip = compressed("gzip", &file);
    let (deflate, crc) = (&gzip[10..gzip.len() - 8], crc_fast::crc32_iso_hdlc(&file));
    let member = |format: &str, crc32: Option<u32>, len: usize| {
        let settings =
            json!({"id": "hyperslab.member", "format": format, "skip": 16, "crc32": crc32});
        chain(&[codec(settings)], "|u1", len)
    };
    assert_eq!(decode(&member("gzip", None, 84), &gzip).unwrap(), file[16..]);
    assert_eq!(decode(&member("deflate", Some(crc), 80), deflate).unwrap(), file[16..96]);
    assert!(decode(&member("deflate", Some(crc), 85), deflate).is_err());
    let error = decode(&member("deflate", Some(!crc), 84), deflate).unwrap_err();
    assert!(error.to_string().contains("checksum"), "{error}");
    assert_eq!(
        member("gzip", None, 84).check_writable().unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}

#[test]
fn chains_that_cannot_work_say_why() {
    for (configuration, words) in [
        (json!({"id": "sprocket"}), "\"sprocket\" is not supported"),
        (json!({"id": "shuffle", "elementsize": 5}), "shuffle: 12 bytes do not divide"),
        (json!({"id": "lzma", "format": 3}), "needs \"filters\""),
        (json!({"id": "astype", "decode_dtype": "<i4", "encode_dtype": "|V4"}), "not supported"),
    ] {
        let error = Chain::new(&[codec(configuration)], &Descr::parse("<i4").unwrap(), Some(12))
            .err()
            .unwrap();
        assert!(error.to_string().contains(words), "{error}");
    }
    let odd_level = chain(&[codec(json!({"id": "zlib", "level": 99}))], "|u1", 3);
    assert_eq!(decode(&odd_level, &compressed("zlib", b"abc")).unwrap(), b"abc");
    assert!(encode(&odd_level, b"abc").unwrap_err().to_string().contains("the level is 99"));
}
