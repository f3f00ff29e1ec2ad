use serde_json::json;

use super::*;
use crate::error::ErrorKind;

fn bound(codecs: &[Codec], dtype: &str) -> crate::Result<Value> {
    Ok(bind(codecs, &Descr::parse(dtype)?)?.iter().map(Codec::to_json).collect())
}

fn codec(configuration: Value) -> Codec {
    Codec::from_v2(&configuration).unwrap()
}

#[test]
fn every_writers_spelling_becomes_the_portable_one() {
    let blosc = |level, shuffle| json!({"id": "blosc", "cname": "lz4", "clevel": level, "shuffle": shuffle, "blocksize": 0});
    for (read, written) in [
        (json!({"id": "zlib"}), json!({"id": "zlib", "level": 1})),
        (json!({"id": "gzip", "level": "3"}), json!({"id": "gzip", "level": 3})),
        (json!({"id": "bz2", "level": 9.0}), json!({"id": "bz2", "level": 9})),
        (json!({"id": "zstd", "level": -5, "checksum": false}), json!({"id": "zstd", "level": -5})),
        (json!({"id": "blosc", "nthreads": 2}), blosc(5, 1)),
        (json!({"id": "blosc", "clevel": "7", "shuffle": "BIT"}), blosc(7, 2)),
        (json!({"id": "blosc", "shuffle": "noshuffle"}), blosc(5, 0)),
        (json!({"id": "blosc", "shuffle": -1}), blosc(5, -1)),
        (json!({"id": "shuffle"}), json!({"id": "shuffle", "elementsize": 4})),
        (json!({"id": "shuffle", "elementsize": "0"}), json!({"id": "shuffle", "elementsize": 8})),
        (json!({"id": "crc32c", "location": "end"}), json!({"id": "crc32c"})),
        (
            json!({"id": "delta", "dtype": "<i4"}),
            json!({"id": "delta", "dtype": "<i4", "astype": "<i4"}),
        ),
        (
            json!({"id": "lzma", "preset": 6, "delta": 1}),
            json!({"id": "lzma", "format": 1, "check": -1, "preset": 6, "filters": null}),
        ),
    ] {
        assert_eq!(codec(read).to_v2(8), written);
    }
}

#[test]
fn configurations_survive_a_round_trip() {
    for configuration in [
        json!({"id": "sprocket", "teeth": [1, 2]}),
        json!({"id": "crc32", "location": "end"}),
        json!({"id": "astype", "decode_dtype": ">f8", "encode_dtype": "|u1"}),
        json!({"id": "fixedscaleoffset", "offset": 10.0, "scale": 4, "dtype": "<f4", "astype": "<i2"}),
        json!({"id": "lzma", "format": 3, "check": -1, "preset": null, "filters": [{"id": 3, "dist": 4}, {"id": 33}]}),
        json!({"id": "hyperslab.member", "format": "gzip", "skip": 16, "crc32": null}),
    ] {
        assert_eq!(codec(configuration.clone()).to_json(), configuration);
    }
}

#[test]
fn malformed_configurations_name_the_setting() {
    for (configuration, words) in [
        (json!("zlib"), "string \"id\""),
        (json!({"id": 3}), "string \"id\""),
        (json!({"id": "zlib", "level": "high"}), "codec zlib: \"level\" cannot be `high`"),
        (json!({"id": "shuffle", "elementsize": 0.5}), "\"elementsize\" cannot be `0.5`"),
        (json!({"id": "quantize", "dtype": "<f4"}), "\"digits\" is missing"),
        (json!({"id": "crc32", "location": "middle"}), "one of start, end"),
    ] {
        let error = Codec::from_v2(&configuration).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert!(error.to_string().contains(words), "{error}");
    }
    let unknown = Codec::from_json(&json!({"id": "pickle"})).unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::Unsupported);
}

#[test]
fn binding_follows_the_type_along_the_chain() {
    let scale = Codec::fixed_scale_offset(1.5, 8.0, DataType::Int16);
    let codecs = [scale, Compressor::none().into(), Codec::delta(), Codec::shuffle()];
    let expected = json!([
        {"id": "fixedscaleoffset", "offset": 1.5, "scale": 8.0, "dtype": ">f8", "astype": "<i2"},
        {"id": "delta", "dtype": "<i2", "astype": "<i2"},
        {"id": "shuffle", "elementsize": 2},
    ]);
    assert_eq!(bound(&codecs, ">f8").unwrap(), expected);
    let of_dates = json!([{"id": "delta", "dtype": ">i8", "astype": ">i8"}]);
    assert_eq!(bound(&[Codec::delta()], ">M8[s]").unwrap(), of_dates);
}

#[test]
fn binding_refuses_what_cannot_be_written() {
    let snappy = Compressor::blosc(BloscCodec::Snappy, 5, BloscShuffle::Byte);
    let as_half = codec(json!({"id": "astype", "decode_dtype": "<f4", "encode_dtype": "<f2"}));
    for (codecs, dtype, words) in [
        (vec![Compressor::gzip(10).into()], "<f4", "gzip: the level is 10"),
        (vec![Compressor::bz2(0).into()], "<f4", "from 1 to 9"),
        (vec![snappy.into()], "<f4", "snappy can be read but not written"),
        (vec![Codec::packbits()], "<u2", "packbits: it takes booleans"),
        (vec![Codec::bitround(24)], "<f4", "from 0 to 23"),
        (vec![Codec::quantize(2)], "<i4", "quantize: it takes floats"),
        (vec![Codec::delta()], "|S4", "delta: it takes NumPy's numbers"),
        (vec![Codec::shuffle(), Codec::delta()], "<i4", "given plain bytes"),
        (vec![Codec::fixed_scale_offset(0.0, 0.0, DataType::Int8)], "<f4", "not zero"),
        (vec![as_half], ">f4", "given big-endian"),
    ] {
        let error = bound(&codecs, dtype).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn compressors_are_read_from_text_and_printed_back() {
    for (text, printed) in [
        ("none", "none"),
        ("zstd", "zstd:3"),
        ("ZSTD:-2", "zstd:-2"),
        ("lz4", "lz4"),
        ("lzma:1", "lzma:1"),
        ("pcodec", "pcodec:8"),
        ("blosc", "blosc:lz4:5:shuffle"),
        ("blosc:zstd:3:bit", "blosc:zstd:3:bitshuffle"),
        (r#"{"id": "gzip", "level": 2}"#, "gzip:2"),
        (r#"{"id": "lz4", "acceleration": 9}"#, r#"{"acceleration":9,"id":"lz4"}"#),
    ] {
        let compressor: Compressor = text.parse().unwrap();
        assert_eq!(compressor.to_string(), printed);
        assert_eq!(printed.parse::<Compressor>().unwrap(), compressor);
    }
    assert_eq!(Compressor::default(), "blosc".parse().unwrap());
    for text in ["", "zip", "zstd:", "zstd:23", "lz4:1", "blosc:lz5", "blosc:lz4:5:odd", "{"] {
        assert_eq!(text.parse::<Compressor>().unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
