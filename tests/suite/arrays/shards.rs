//! What reading a shard costs, and what happens when it changes or is damaged meanwhile.

use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use hyperslab::{
    Array, Axis, Compressor, DataType, Engine, Error, ErrorKind, Location, Selection, Slab,
};

use super::watched::Watched;

const KEY: &str = "c/0/0";
/// An offset and a length for each of 16 chunks, and a checksum.
const INDEX: u64 = 16 * 16 + 4;

fn ramp(side: u64, start: u32) -> Slab {
    Slab::from_vec([side, side], (start..).take((side * side) as usize).collect()).unwrap()
}

/// One uncompressed shard of 4 × 4 chunks. Gives the shard of other values too.
async fn one_shard(chunk: u64) -> (Arc<Watched>, Array, Vec<u8>) {
    let (store, side) = (Arc::new(Watched::default()), 4 * chunk);
    let builder = Array::builder([side, side], DataType::UInt32).compressor(Compressor::none());
    // On a shared engine, other tests' writes to this key would drop its index.
    let location = store.at("").with_engine(Engine::builder().build().unwrap());
    let array = builder.chunks([chunk; 2]).shards([side; 2]).create(location).await.unwrap();
    array.write(.., ramp(side, 1 << 30)).await.unwrap();
    let other = store.content(KEY).await.unwrap();
    array.write(.., ramp(side, 0)).await.unwrap();
    store.take_log();
    (store, array, other)
}

fn sizes(store: &Watched) -> Vec<u64> {
    store.take_log().into_iter().map(|(_, size)| size).collect()
}

async fn item(array: &Array, row: u64, column: u64) -> u32 {
    array.read((row, column)).await.unwrap().as_slice::<u32>().unwrap()[0]
}

#[tokio::test]
async fn a_window_costs_the_index_and_its_chunk_and_the_next_only_its_chunk() {
    let (store, array, _) = one_shard(200).await;
    assert_eq!(item(&array, 1, 2).await, 802);
    assert_eq!(sizes(&store), [INDEX, 160_000]);
    assert_eq!(item(&array, 700, 3).await, 560_003);
    assert_eq!(sizes(&store), [160_000]);

    // Neighbours are one range, and chunks that lie apart are not.
    array.read((0, 199..201)).await.unwrap();
    assert_eq!(sizes(&store), [320_000]);
    array.read((199..201, 0)).await.unwrap();
    assert_eq!(sizes(&store), [160_000; 2]);

    assert_eq!(array.read(..).await.unwrap(), ramp(800, 0));
    assert_eq!(sizes(&store), [2_560_000 + INDEX]);
}

#[tokio::test]
async fn a_large_shard_comes_in_ranges_with_no_round_trip_for_the_index() {
    let (store, array, _) = one_shard(512).await;
    assert_eq!(array.read(..).await.unwrap(), ramp(2048, 0));
    assert_eq!(sizes(&store), [(8 << 20) + INDEX, 2 << 20, 2 << 20, 2 << 20, 2 << 20]);
}

#[tokio::test]
async fn an_index_that_was_kept_is_never_believed_unchecked() {
    let (store, array, other) = one_shard(8).await;
    let skipping = store.at("").with_option("skip_fill_chunks", true);
    let other_engine = Array::open(skipping.with_engine(Engine::builder().build().unwrap())).await;
    let writer = other_engine.unwrap();
    writer.write((0..8, 0..8), Slab::from_vec([8, 8], vec![0_u32; 64]).unwrap()).await.unwrap();
    assert_eq!((item(&array, 0, 1).await, item(&array, 0, 9).await), (0, 9));

    // The kept index has this chunk as absent.
    writer.write((0, 1), Slab::scalar(7_u32)).await.unwrap();
    assert_eq!(item(&array, 0, 1).await, 7);
    store.set(KEY, other).await;
    assert_eq!(item(&array, 0, 9).await, (1 << 30) + 9);
}

#[tokio::test]
async fn a_shard_that_changes_between_its_ranges_is_read_again() {
    let (store, array, other) = one_shard(200).await;
    store.habits.lock().unwrap().replace = Some((1, other));
    assert_eq!(item(&array, 1, 2).await, (1 << 30) + 802);
    assert_eq!(sizes(&store), [INDEX, 0, INDEX, 160_000]);
}

#[tokio::test]
async fn a_version_that_the_next_content_may_share_pins_no_range() {
    let (store, array, _) = one_shard(200).await;
    store.habits.lock().unwrap().is_unsettled = true;
    assert_eq!(item(&array, 1, 2).await, 802);
    assert_eq!(sizes(&store), [INDEX, INDEX, 2_560_000 + INDEX]);
}

#[tokio::test]
async fn hosts_without_ranges_or_versions_serve_shards_too() {
    let (store, array, _) = one_shard(200).await;
    store.habits.lock().unwrap().hides_versions = true;
    for _ in 0..2 {
        assert_eq!(item(&array, 1, 2).await, 802);
        assert_eq!(sizes(&store), [INDEX, 160_000]);
    }
    store.habits.lock().unwrap().ignores_ranges = true;
    assert_eq!(item(&array, 700, 3).await, 560_003);
    assert_eq!(sizes(&store), [2_560_000 + INDEX]);
}

#[tokio::test]
async fn a_damaged_index_is_an_error_with_its_key_and_is_never_written_over() {
    let (store, array, mut shard) = one_shard(8).await;
    let at = shard.len() - 10;
    shard[at] ^= 1;
    for damaged in [&shard[..], &shard[..100], &[]] {
        store.set(KEY, damaged).await;
        let read = array.read((0, 0)).await.unwrap_err();
        let write = array.write((0, 0), Slab::scalar(1_u32)).await.unwrap_err();
        for error in [read, write] {
            assert_eq!(error.kind(), ErrorKind::Corrupt);
            assert!(error.to_string().starts_with("c/0/0: "), "{error}");
        }
        assert_eq!(store.content(KEY).await.unwrap(), damaged);
    }
}

#[tokio::test]
async fn the_cache_keeps_a_shards_chunks_and_fetches_only_those_it_lacks() {
    let (store, ..) = one_shard(200).await;
    let engine = Engine::builder().cache(64 << 20, Duration::MAX).build().unwrap();
    let array = Array::open(store.at("").with_engine(engine)).await.unwrap();
    store.take_log();
    array.read((0, 0..400)).await.unwrap();
    assert_eq!(sizes(&store), [INDEX, 320_000]);
    let row = array.read((1, 0..600)).await.unwrap();
    assert_eq!(
        (row.to_vec::<u32>().unwrap(), sizes(&store)),
        ((800..1400).collect(), vec![160_000])
    );
    array.write((1, 2), Slab::scalar(5_u32)).await.unwrap();
    assert_eq!(item(&array, 1, 2).await, 5);
}

/// An unsharded array is the model.
#[tokio::test]
async fn streams_into_shards_store_what_they_store_into_chunks() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let shape: Vec<u64> = (0..rng.u8(1..4)).map(|_| rng.u64(1..12)).collect();
        let chunks: Vec<u64> = shape.iter().map(|_| rng.u64(1..4)).collect();
        let shards: Vec<u64> = chunks.iter().map(|len| len * rng.u64(1..4)).collect();
        let data_type = [DataType::Int32, DataType::String][rng.usize(..2)].clone();
        let (builder, store) =
            (Array::builder(&shape[..], data_type.clone()), Arc::new(Watched::default()));
        let location = match rng.bool() {
            true => Location::new(folder.path().join(seed.to_string())).with_option("fsync", false),
            false => store.at("sharded"),
        };
        let location = location.with_option("skip_fill_chunks", rng.bool());
        let sharded = builder.clone().chunks(&chunks[..]).shards(&shards[..]);
        let sharded =
            sharded.create(location.with_option("single_writer", rng.bool())).await.unwrap();
        let model = builder.create(store.at("model")).await.unwrap();
        for _ in 0..4 {
            let axis = |&len: &u64| match rng.u8(..4) {
                0 => Axis::from(vec![rng.u64(..len), rng.u64(..len), 0]),
                1 => Axis::from(rng.u64(..len)..len),
                _ => Axis::from(..),
            };
            let selection = Selection::from(Vec::from_iter(shape.iter().map(axis)));
            let slab_shape = model.shape_of(selection.clone()).unwrap();
            let (mut slabs, mut left) = (Vec::new(), slab_shape[0]);
            while left > 0 {
                let shape = [&[rng.u64(1..=left.min(4))], &slab_shape[1..]].concat();
                let numbers = (0..shape.iter().product()).map(|_: u64| rng.i32(-9..9).max(0));
                let slab = match data_type {
                    DataType::String => Slab::from_strings(
                        &shape[..],
                        numbers.map(|n| "é".repeat(n as usize)).collect::<Vec<_>>(),
                    ),
                    _ => Slab::from_vec(&shape[..], numbers.collect()),
                };
                slabs.push(Ok::<_, Error>(slab.unwrap()));
                left -= shape[0];
            }
            for array in [&sharded, &model] {
                array.write_stream(selection.clone(), stream::iter(slabs.clone())).await.unwrap();
            }
            assert_eq!(
                sharded.read(..).await.unwrap(),
                model.read(..).await.unwrap(),
                "seed {seed}"
            );
        }
    }
}
