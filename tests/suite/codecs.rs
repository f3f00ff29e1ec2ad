//! pcodec, the codecs that are only read, and a caller's own.

use std::sync::Arc;

use hyperslab::store::{MemoryStore, Put, Store};
use hyperslab::{
    Array, ByteOrder, Codec, CodecContext, Compressor, CustomCodec, DataType, Error, ErrorKind,
    Location, Order, Result, Slab, ZarrFormat,
};
use serde_json::{Value, json};

fn in_memory() -> Location {
    Location::in_store(Arc::new(MemoryStore::new()), "")
}

/// An array of one chunk in Zarr v2, with the members in `changes`.
async fn stored(dtype: &str, shape: &[u64], changes: Value, chunk: &[u8]) -> Array {
    let mut members =
        json!({"zarr_format": 2, "shape": shape, "chunks": shape, "dtype": dtype, "order": "C"});
    members.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let store = MemoryStore::new();
    store.put(".zarray", Put::new(members.to_string().into_bytes())).await.unwrap();
    store.put(&vec!["0"; shape.len().max(1)].join("."), Put::new(chunk.to_vec())).await.unwrap();
    Array::open(Location::in_store(Arc::new(store), "")).await.unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

async fn json2(shape: &[u64], chunk: &str) -> Array {
    stored("|O", shape, json!({"filters": [{"id": "json2"}]}), chunk.as_bytes()).await
}

#[tokio::test]
async fn json2_gives_strings_and_refuses_other_items() {
    let array = json2(&[2], r#"["a","b\u00e9","|O",[2]]"#).await;
    assert_eq!(array.read(..).await.unwrap().strings().unwrap(), ["a", "bé"]);
    let write = array.write(0..1, Slab::from_strings([1], ["c"]).unwrap()).await;
    assert_fails(write, ErrorKind::Unsupported, "json2: it can be read but not written");
    let grid = json2(&[2, 2], r#"[["a","b"],["c",""],"|O",[2,2]]"#).await;
    assert_eq!(grid.read(..).await.unwrap().strings().unwrap(), ["a", "b", "c", ""]);
    // zarr-python 2 itself reads these back in another order than it wrote them in.
    let in_f_order = json!({"filters": [{"id": "json2"}], "order": "F"});
    let grid = stored("|O", &[2, 2], in_f_order, br#"[["a","b"],["c",""],"|O",[2,2]]"#).await;
    assert_eq!(grid.read(..).await.unwrap_err().kind(), ErrorKind::Unsupported);
    let scalar = json2(&[], r#"["a","|O",[]]"#).await;
    assert_eq!(scalar.read(..).await.unwrap().strings().unwrap(), ["a"]);

    for item in ["0", "null", "NaN", r#"["b"]"#, r#"{"b":1}"#, r#""\ud800""#] {
        let array = json2(&[2], &format!(r#"["a",{item},"|O",[2]]"#)).await;
        assert_fails(array.read(..).await, ErrorKind::Unsupported, "json2: item 1 is no string");
        assert_eq!(array.read(0..1).await.unwrap().strings().unwrap(), ["a"]);
    }
    for chunk in ["", "{}", r#"["a","b"]"#, r#"["a","|O",[2]]"#, r#"["a","b","|O",[2,1]]"#] {
        assert_fails(json2(&[2], chunk).await.read(..).await, ErrorKind::Corrupt, "json2");
    }
}

#[tokio::test]
async fn lzw_is_read_in_both_bit_orders_and_held_to_its_size() {
    // Codes of 9 bits: clear, 7, 258 (7 7), 8 and the end.
    let codes = [256_u64, 7, 258, 8, 257];
    let msb = (codes.iter().fold(0, |bits, code| bits << 9 | code) << 19).to_be_bytes();
    let lsb = codes.iter().rfold(0, |bits, code| bits << 9 | code).to_le_bytes();
    let lzw = || json!({"compressor": {"id": "imagecodecs_lzw"}});
    let cleared_twice = ((256_u64 << 55) | (u64::from_be_bytes(msb) >> 9)).to_be_bytes();
    for chunk in [&msb[..6], &lsb[..6], &msb[..5], &cleared_twice[..7]] {
        let array = stored("|u1", &[4], lzw(), chunk).await;
        assert_eq!(array.read(..).await.unwrap().as_bytes(), [7, 7, 7, 8]);
    }
    for (len, chunk) in [(3, &msb[..6]), (5, &msb[..6]), (4, &msb[..4]), (4, &[0xff; 6][..])] {
        let outcome = stored("|u1", &[len], lzw(), chunk).await.read(..).await;
        assert_fails(outcome, ErrorKind::Corrupt, "imagecodecs_lzw");
    }
}

#[tokio::test]
async fn a_predictor_sums_along_its_axis_and_is_left_out_of_new_chunks() {
    let steps = [0, 1, 0, 2, 255, 255, 0, 10, 0, 20, 0, 30];
    let with = |mut settings: Value| {
        (settings["id"], settings["dtype"]) = ("imagecodecs_delta".into(), ">u2".into());
        stored(">u2", &[2, 3], json!({"filters": [settings]}), &steps)
    };
    for (settings, values) in [
        (json!({"shape": [2, 3]}), [1, 3, 2, 10, 30, 60]),
        (json!({"shape": [2, 3], "axis": 0}), [1, 2, 65535, 11, 22, 29]),
        (json!({}), [1_u16, 3, 2, 12, 32, 62]),
    ] {
        let (array, dest) = (with(settings).await, in_memory());
        assert_eq!(array.read(..).await.unwrap().as_slice::<u16>().unwrap(), values);
        hyperslab::copy(&array, dest.clone()).chunks([1, 2]).run().await.unwrap();
        let copy = Array::open(dest).await.unwrap();
        assert_eq!(copy.read(..).await.unwrap().as_slice::<u16>().unwrap(), values);
        assert_eq!(copy.codecs(), [Codec::from(Compressor::default())]);
    }
    for (settings, kind, words) in [
        (json!({"dist": 2}), ErrorKind::Unsupported, "\"dist\" must be 1"),
        (json!({"axis": 1}), ErrorKind::Corrupt, "no axis 1"),
        (json!({"shape": [2, 2]}), ErrorKind::Corrupt, "8 are expected"),
    ] {
        assert_fails(with(settings).await.read(..).await, kind, words);
    }
}

#[cfg(feature = "pcodec")]
#[tokio::test]
async fn pcodec_survives_damage_and_is_held_to_its_size() {
    let values: Vec<f32> = (0..5000_u16).map(|it| f32::from(it % 300) / 4.0).collect();
    let builder = Array::builder([5000], DataType::Float32).compressor(Compressor::pcodec(8));
    let folder = tempfile::tempdir().unwrap();
    let array = builder.create(folder.path()).await.unwrap();
    array.write(.., Slab::from_vec([5000], values.clone()).unwrap()).await.unwrap();
    assert_eq!(array.read(..).await.unwrap().as_slice::<f32>().unwrap(), values);

    let sound = std::fs::read(folder.path().join("0")).unwrap();
    let pcodec = || json!({"compressor": {"id": "pcodec"}});
    for (len, words) in [(4999, "more than the 19996 bytes"), (5001, "20004 are expected")] {
        let outcome = stored("<f4", &[len], pcodec(), &sound).await.read(..).await;
        assert_fails(outcome, ErrorKind::Corrupt, words);
    }
    for at in 0..sound.len().min(60) {
        let cut = stored("<f4", &[5000], pcodec(), &sound[..at]).await.read(..).await;
        assert_fails(cut, ErrorKind::Corrupt, "pcodec");
        let mut changed = sound.clone();
        changed[at] ^= 0x55;
        let outcome = stored("<f4", &[5000], pcodec(), &changed).await.read(..).await;
        assert!(outcome.err().is_none_or(|error| error.kind() == ErrorKind::Corrupt), "{at}");
    }
    let flags = Array::builder([1], DataType::Bool).compressor(Compressor::pcodec(8));
    assert_fails(flags.create(in_memory()).await, ErrorKind::InvalidInput, "is given bool");
}

#[cfg(not(feature = "pcodec"))]
#[tokio::test]
async fn pcodec_names_its_feature() {
    let array = stored("<f4", &[1], json!({"compressor": {"id": "pcodec"}}), b"pco!").await;
    assert_fails(array.read(..).await, ErrorKind::Unsupported, "feature `pcodec`");
}

/// Adds its `step` to each byte, and expects chunks of 3 × 2 `u16`.
struct Add;

impl Add {
    fn shifted(bytes: &[u8], context: &CodecContext, sign: i8) -> Vec<u8> {
        assert_eq!(context.data_type(), Some(&DataType::UInt16));
        assert_eq!(context.byte_order(), Some(ByteOrder::Little));
        assert_eq!((context.shape(), context.max_decoded_len()), (Some(&[3, 2][..]), 12));
        let step = context.configuration()["step"].as_i64().unwrap() as i8;
        bytes.iter().map(|byte| byte.wrapping_add_signed(sign * step)).collect()
    }
}

impl CustomCodec for Add {
    fn decode(&self, encoded: &[u8], context: &CodecContext) -> Result<Vec<u8>> {
        Ok(Add::shifted(encoded, context, -1))
    }

    fn encode(&self, decoded: &[u8], context: &CodecContext) -> Result<Vec<u8>> {
        Ok(Add::shifted(decoded, context, 1))
    }

    fn check(&self, configuration: &Value) -> Result<()> {
        let lacking = || Error::new(ErrorKind::InvalidInput, "it needs a step");
        configuration["step"].as_i64().map(drop).ok_or_else(lacking)
    }
}

#[tokio::test]
async fn a_registered_codec_writes_and_reads_and_is_left_out_of_new_chunks() {
    Codec::register("test.add", Add).unwrap();
    assert_fails(Codec::from_json(&json!({"id": "test.add"})), ErrorKind::InvalidInput, "a step");
    assert_fails(Codec::register("zstd", Add), ErrorKind::InvalidInput, "built in");
    let compressor: Compressor = r#"{"id": "test.add", "step": 2}"#.parse().unwrap();
    let values = Slab::from_vec([2, 3], vec![1_u16, 2, 3, 4, 5, 6]).unwrap();
    let (v2, v3) = (ZarrFormat::V2, ZarrFormat::V3);
    for (format, key, other) in [(v2, "0.0", v3), (v3, "c/0/0", v2)] {
        let (folder, dest) = (tempfile::tempdir().unwrap(), in_memory());
        let builder = Array::builder([2, 3], DataType::UInt16).order(Order::F).zarr_format(format);
        let array = builder.compressor(compressor.clone()).create(folder.path()).await.unwrap();
        array.write(.., values.clone()).await.unwrap();
        let chunk = std::fs::read(folder.path().join(key)).unwrap();
        assert_eq!(chunk[..], [3, 2, 6, 2, 4, 2, 7, 2, 5, 2, 8, 2]);
        let array = Array::open(folder.path()).await.unwrap();
        assert_eq!(array.read(..).await.unwrap(), values);

        hyperslab::copy(&array, dest.clone()).zarr_format(other).run().await.unwrap();
        let copy = Array::open(dest).await.unwrap();
        assert_eq!(copy.read(..).await.unwrap(), values);
        assert_eq!(copy.codecs()[0].name(), "blosc");
    }
}

struct Twice;

impl CustomCodec for Twice {
    fn decode(&self, encoded: &[u8], _: &CodecContext) -> Result<Vec<u8>> {
        Ok(encoded.repeat(2))
    }
}

#[tokio::test]
async fn a_codec_may_be_registered_late_and_is_held_to_the_size() {
    let twice = || json!({"compressor": {"id": "test.twice"}});
    let array = stored("|u1", &[4], twice(), &[1, 2]).await;
    assert_fails(array.read(..).await, ErrorKind::Unsupported, "`Codec::register`");
    Codec::register("test.twice", Twice).unwrap();
    assert_eq!(array.read(..).await.unwrap().as_bytes(), [1, 2, 1, 2]);
    let write = array.write(.., Slab::from_vec([4], vec![0_u8; 4]).unwrap()).await;
    assert_fails(write, ErrorKind::Unsupported, "test.twice: it can be read but not written");
    let short = stored("|u1", &[3], twice(), &[1, 2]).await;
    assert_fails(short.read(..).await, ErrorKind::Corrupt, "decodes to 4 bytes, but 3");
    let objects = stored("|O", &[4], twice(), &[1, 2]).await;
    assert_fails(objects.read(..).await, ErrorKind::Unsupported, "test.twice");
}
