//! Input that claims too much, or that fuzzing has found to be handled badly.

use futures::TryStreamExt;
use hyperslab::store::{MemoryStore, Put, Store};
use hyperslab::{
    Array, Axis, Compressor, DataType, Engine, Error, ErrorKind, Location, Result, Selection,
};
use serde_json::{Value, json};

/// Opens an array of four bytes with these changes to its `.zarray`, and these chunks.
async fn open(changes: Value, chunks: &[(&str, &[u8])]) -> Result<Array> {
    let mut document =
        json!({"zarr_format": 2, "shape": [4], "chunks": [4], "dtype": "|u1", "order": "C"});
    document.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let (store, document) = (MemoryStore::new(), document.to_string());
    for (key, content) in chunks.iter().chain([&(".zarray", document.as_bytes())]) {
        store.put(key, Put::new(content.to_vec())).await?;
    }
    let engine = Engine::builder().max_read(1 << 20).build()?;
    Array::open(Location::in_store(store, "").with_engine(engine)).await
}

#[track_caller]
fn assert_refusal(error: &Error, kind: ErrorKind, words: &str) {
    assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
}

#[tokio::test]
async fn a_shape_of_more_than_64_bits_serves_a_window() {
    let changes = json!({"shape": [1_u64 << 62, 1_u64 << 62, 4], "chunks": [1, 1, 4]});
    let array = open(changes, &[("4611686018427387903.7.0", &[1, 2, 3, 4])]).await.unwrap();
    let window = array.read(((1_u64 << 62) - 1, 6..8, 2..)).await.unwrap();
    assert_eq!(window.as_bytes(), [0, 0, 3, 4]);
    assert_refusal(&array.read(..).await.unwrap_err(), ErrorKind::TooLarge, "limit");
}

#[tokio::test]
async fn a_stride_over_a_huge_raw_chunk_looks_at_the_object_first() {
    let changes = json!({"shape": [1_u64 << 50], "chunks": [1_u64 << 50], "fill_value": 7});
    let stride = || Axis::from(..).step(1_u64 << 30);
    let absent = open(changes.clone(), &[]).await.unwrap();
    assert_eq!(absent.read(stride()).await.unwrap().as_bytes(), vec![7; 1 << 20]);
    let short = open(changes, &[("0", &[0; 10_000])]).await.unwrap();
    assert_refusal(&short.read(stride()).await.unwrap_err(), ErrorKind::Corrupt, "has 10000 bytes");
}

#[tokio::test]
async fn a_vast_codec_is_refused_and_a_vast_value_is_quoted_in_part() {
    let vast = vec![0; 1 << 18];
    let error = open(json!({"compressor": {"id": "zlib", "more": vast}}), &[]).await.unwrap_err();
    assert_refusal(&error, ErrorKind::TooLarge, "`compressor` is over the limit");
    let error = open(json!({"order": vast}), &[]).await.unwrap_err();
    assert_refusal(&error, ErrorKind::Corrupt, &format!("[{}0,...", "0, ".repeat(19)));
}

#[tokio::test]
async fn long_text_is_cut_in_every_message() {
    let long = format!("<M8[{}]", "x".repeat(100_000));
    let array = open(json!({}), &[]).await.unwrap();
    let errors = [
        open(json!({"dtype": long}), &[]).await.unwrap_err(),
        long.parse::<DataType>().unwrap_err(),
        long.parse::<Selection>().unwrap_err(),
        long.parse::<Compressor>().unwrap_err(),
        array.read(Selection::all().along(&long, 0)).await.unwrap_err(),
        Array::open(Location::new("a").with_option(&long, 1)).await.unwrap_err(),
        Array::open(Location::in_store(MemoryStore::new(), &long)).await.unwrap_err(),
    ];
    for message in errors.map(|error| error.to_string()) {
        assert!(message.len() < 2000 && message.contains(" bytes …]x"), "{message:.2000}");
    }
}

#[tokio::test]
async fn a_long_fill_value_counts_towards_the_size_of_a_read() {
    let fill = "x".repeat(300_000);
    let changes = json!({"dtype": "|O", "filters": [{"id": "vlen-utf8"}], "fill_value": fill});
    let array = open(changes, &[]).await.unwrap();
    assert_refusal(&array.read(..).await.unwrap_err(), ErrorKind::TooLarge, "limit is 1048576");
    let slabs: Vec<_> = array.read_stream(..).try_collect().await.unwrap();
    let items: Vec<_> = slabs.iter().flat_map(|slab| slab.strings().unwrap()).collect();
    assert_eq!(items, [fill.as_str(); 4]);
}

#[test]
fn the_type_of_padding_is_no_part_of_a_record() {
    let parse = |text: &str| text.parse::<DataType>().unwrap();
    assert_eq!(parse("[('a', 'i1'), ('', [('c', '>f8')])]"), parse("[('a', 'i1'), ('', 'V8')]"));
}

#[tokio::test]
async fn an_lz4_match_at_distance_zero_never_shows_an_earlier_chunk() {
    // One literal, a match of 494 bytes, and five literals.
    let chunk = |distance| [244, 1, 0, 0, 0x1f, 9, distance, 0, 255, 220, 0x50, 9, 9, 9, 9, 9];
    let changes = json!({"shape": [1000], "chunks": [500], "compressor": {"id": "lz4"}});
    let array = open(changes, &[("0", &chunk(1)), ("1", &chunk(0))]).await.unwrap();
    assert_eq!(array.read(..500).await.unwrap().as_bytes(), [9; 500]);
    assert_eq!(array.read(500..504).await.unwrap().as_bytes(), [9, 0, 0, 0]);
    assert_eq!(array.read(500..).await.unwrap().as_bytes()[..4], [9, 0, 0, 0]);
}
