//! Four bytes that choose a compressor, a type with its filters, and a length, then a chunk.
#![no_main]

use hyperslab_fuzz::{block_on, read_chunk};
use libfuzzer_sys::fuzz_target;
use serde_json::{Value, json};

const COMPRESSORS: [&str; 13] = [
    "null",
    r#"{"id": "zlib"}"#,
    r#"{"id": "gzip"}"#,
    r#"{"id": "zstd"}"#,
    r#"{"id": "lz4"}"#,
    r#"{"id": "bz2"}"#,
    r#"{"id": "blosc"}"#,
    r#"{"id": "lzma"}"#,
    r#"{"id": "lzma", "format": 2}"#,
    r#"{"id": "lzma", "format": 3, "filters": [{"id": 3, "dist": 2}, {"id": 33}]}"#,
    r#"{"id": "pcodec"}"#,
    r#"{"id": "imagecodecs_lzw"}"#,
    r#"{"id": "imagecodecs_zstd"}"#,
];

const ITEMS: [(&str, &str); 19] = [
    ("|u1", "[]"),
    ("|O", r#"[{"id": "vlen-utf8"}]"#),
    ("|O", r#"[{"id": "vlen-bytes"}]"#),
    ("|b1", r#"[{"id": "packbits"}]"#),
    (">i4", r#"[{"id": "shuffle", "elementsize": 4}]"#),
    ("<i8", r#"[{"id": "delta", "dtype": "<i8", "astype": "<i2"}]"#),
    (
        "<f4",
        r#"[{"id": "fixedscaleoffset", "scale": 9, "offset": 1, "dtype": "<f4", "astype": "|u1"}]"#,
    ),
    ("<i2", r#"[{"id": "astype", "encode_dtype": "<f4", "decode_dtype": "<i2"}]"#),
    ("|u1", r#"[{"id": "fletcher32"}]"#),
    ("|u1", r#"[{"id": "crc32"}]"#),
    ("<f4", "[]"),
    ("<M8[ns]", r#"[{"id": "astype", "encode_dtype": "<M8[M]", "decode_dtype": "<M8[ns]"}]"#),
    ("<M8[ms]", r#"[{"id": "astype", "encode_dtype": "|S24", "decode_dtype": "<M8[ms]"}]"#),
    ("<c8", r#"[{"id": "astype", "encode_dtype": "|S12", "decode_dtype": "<c8"}]"#),
    ("<f2", r#"[{"id": "astype", "encode_dtype": ">U6", "decode_dtype": "<f2"}]"#),
    ("<m8[s]", r#"[{"id": "delta", "dtype": "<m8[s]", "astype": ">m8[ms]"}]"#),
    ("|O", r#"[{"id": "json2"}]"#),
    (">u2", r#"[{"id": "imagecodecs_delta", "dtype": ">u2"}]"#),
    ("<i4", r#"[{"id": "imagecodecs_delta", "dtype": "<i4", "shape": [2, 3], "axis": 0}]"#),
];

fuzz_target!(|input: &[u8]| {
    let Some((&[compressor, items, low, high], chunk)) = input.split_first_chunk() else { return };
    let parse = |text| serde_json::from_str::<Value>(text).unwrap();
    let compressor = parse(COMPRESSORS[usize::from(compressor) % COMPRESSORS.len()]);
    let (dtype, filters) = ITEMS[usize::from(items) % ITEMS.len()];
    let shape = [u16::from_le_bytes([low, high]).max(1)];
    let document = json!({
        "zarr_format": 2, "shape": shape, "chunks": shape, "dtype": dtype, "order": "C",
        "compressor": compressor, "filters": parse(filters),
    });
    block_on(read_chunk(document, "0", chunk, &[[1, 2, 3]]));
});
