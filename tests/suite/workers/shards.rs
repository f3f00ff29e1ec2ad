//! Writers that share a shard.

use std::time::Duration;

use futures::future::join_all;
use futures::{FutureExt, stream};
use hyperslab::ErrorKind::{PermissionDenied, TooLarge};
use hyperslab::{Array, Compressor, DataType, Engine, Error, Slab};

use super::scripted::{Act, Scripted};
use super::{FILL, line, marks, refused, slab, values};

const SECOND: Duration = Duration::from_secs(1);
const PUT: &str = "put a/c/0";

/// One shard of 16 tiny chunks.
async fn shard(store: &Scripted) -> Array {
    line(64).shards([64]).create(store.at("a")).await.unwrap()
}

fn write_each(
    array: &Array,
    indices: std::ops::Range<u64>,
) -> impl Future<Output = Vec<hyperslab::Result<()>>> {
    join_all(indices.map(|at| array.write(at..at + 1, marks(at..at + 1))))
}

#[tokio::test(start_paused = true)]
async fn the_writers_of_one_engine_merge_into_one_swap() {
    let store = Scripted::default();
    let array = shard(&store).await;
    store.on(PUT, [Act::Delay(SECOND / 10, Duration::ZERO)]);
    assert!(write_each(&array, 0..64).await.iter().all(Result::is_ok));
    // The first writer finds nobody waiting.
    assert_eq!(store.count(PUT), 2);
    assert_eq!(values(&array).await, Vec::from_iter(100..164));
}

#[tokio::test(start_paused = true)]
async fn a_swap_that_fails_fails_all_its_writers() {
    let store = Scripted::default();
    let array = shard(&store).await;
    store.on(PUT, [Act::Delay(SECOND / 10, Duration::ZERO), Act::Fail(PermissionDenied)]);
    let mut outcomes = write_each(&array, 0..4).await.into_iter();
    outcomes.next().unwrap().unwrap();
    outcomes.for_each(|outcome| _ = refused(outcome, PermissionDenied, "a/c/0"));
    assert_eq!(values(&array).await[..4], [100, FILL, FILL, FILL]);
}

#[tokio::test(start_paused = true)]
async fn cancelling_the_writer_that_swaps_cancels_no_other() {
    let store = Scripted::default();
    let array = shard(&store).await;
    let (reached, hanging) = tokio::sync::oneshot::channel();
    let hang = async move { reached.send(()).map(|()| std::future::pending()).unwrap().await };
    store.on(PUT, [Act::Delay(SECOND / 10, Duration::ZERO), Act::After(hang.boxed())]);
    let cancelled = async {
        tokio::select! {
            biased;
            _ = array.write(1..2, marks(1..2)) => panic!("its put hangs"),
            _ = hanging => {}
        }
    };
    let (first, (), others) =
        tokio::join!(biased; write_each(&array, 0..1), cancelled, write_each(&array, 2..4));
    assert!(first.iter().chain(&others).all(Result::is_ok));
    assert_eq!(values(&array).await[..4], [100, FILL, 102, 103]);
}

#[tokio::test]
async fn a_write_up_to_a_stale_edge_keeps_the_chunks_beyond_it() {
    let store = Scripted::default();
    let stale = line(6).shards([16]).create(store.at("a")).await.unwrap();
    let other = Array::open(store.at("a")).await.unwrap();
    other.append(0, marks(6..14)).await.unwrap();
    stale.write(.., marks(0..6)).await.unwrap();
    assert_eq!(values(&stale).await, Vec::from_iter(100..114));
}

#[tokio::test]
async fn a_stream_stores_each_shard_once() {
    let store = Scripted::default();
    let array = line(150).shards([64]).create(store.at("a")).await.unwrap();
    store.mend();
    let slabs = (0..50).map(|at| Ok::<_, Error>(marks(3 * at..3 * at + 3)));
    array.write_stream(.., stream::iter(slabs)).await.unwrap();
    assert_eq!((store.count("put a/c/"), store.count("get a/c/")), (3, 0));
    assert_eq!(values(&array).await, Vec::from_iter(100..250));
}

#[tokio::test]
async fn an_emptied_shard_stays_as_its_index_unless_the_writer_is_alone() {
    let store = Scripted::default();
    let skipping = || store.at("a").with_option("skip_fill_chunks", true);
    let array = line(24).shards([8]).create(skipping()).await.unwrap();
    array.write(..12, slab([FILL; 8].into_iter().chain([1, 2, 3, 4]))).await.unwrap();
    assert_eq!(store.keys("a").await, ["a/c/1", "a/zarr.json"]);
    let stored = array.stored_chunks().await.unwrap();
    assert_eq!(
        Vec::from_iter(stored.iter().map(|chunk| (chunk.coords(), chunk.size()))),
        [(&[2][..], 16)]
    );

    array.write(.., slab([FILL; 24])).await.unwrap();
    assert_eq!(store.keys("a").await, ["a/c/1", "a/zarr.json"]);
    assert_eq!(
        (array.stored_chunks().await.unwrap(), values(&array).await),
        (vec![], vec![FILL; 24])
    );

    let alone = Array::open(skipping().with_option("single_writer", true)).await.unwrap();
    alone.write(9..10, slab([FILL])).await.unwrap();
    assert_eq!(store.keys("a").await, ["a/zarr.json"]);
}

#[tokio::test]
async fn a_refusal_is_no_proof_that_a_chunk_of_fill_values_is_absent() {
    for as_absent in [false, true] {
        let store = Scripted::default();
        let location = store.at("a").with_option("skip_fill_chunks", true);
        let array =
            line(4).create(location.with_option("forbidden_as_absent", as_absent)).await.unwrap();
        array.write(.., marks(0..4)).await.unwrap();
        store.break_on("get a/0", PermissionDenied);
        array.write(.., slab([FILL; 4])).await.unwrap();
        store.mend();
        assert_eq!(values(&array).await, [FILL; 4]);
    }
}

#[tokio::test]
async fn a_shard_too_large_to_swap_takes_partial_writes_only_from_a_single_writer_or_on_disk() {
    const LEN: u64 = 40 << 20;
    let (store, folder) = (Scripted::default(), tempfile::tempdir().unwrap());
    let engine = Engine::builder().memory(16 << 20).build().unwrap();
    let builder = Array::builder([LEN], DataType::UInt8).compressor(Compressor::none());
    let builder = builder.chunks([1 << 20]).shards([LEN]);
    let on_disk = hyperslab::Location::new(folder.path().join("a")).with_option("fsync", false);
    let ones = Slab::from_vec([LEN], vec![1_u8; LEN as usize]).unwrap();
    for (location, can_swap) in [(store.aside("a"), false), (on_disk, true)] {
        let location = location.with_engine(engine.clone());
        let mut array = builder.clone().create(&location).await.unwrap();
        array.write(.., ones.clone()).await.unwrap();
        if !can_swap {
            refused(array.write(7, Slab::scalar(2_u8)).await, TooLarge, "`single_writer`");
            array.resize([LEN - 1]).await.unwrap();
            array.resize([LEN]).await.unwrap();
            assert_eq!(array.read(LEN - 2..).await.unwrap().as_bytes(), [1, 0]);
            array.write(.., ones.clone()).await.unwrap();
            array = Array::open(location.with_option("single_writer", true)).await.unwrap();
        }
        array.write(7, Slab::scalar(2_u8)).await.unwrap();
        let found = array.read(..).await.unwrap();
        assert_eq!((found.as_bytes()[7], &found.as_bytes()[8..]), (2, &ones.as_bytes()[8..]));
    }
}

#[tokio::test]
async fn a_stream_of_many_thin_slabs_still_stores_its_shard_once() {
    // Its 204,800 pieces are more than may wait at once.
    let (store, side) = (Scripted::default(), [100, 2048]);
    let builder = Array::builder(side, DataType::UInt8).compressor(Compressor::none());
    let array = builder.chunks([25, 1]).shards(side).create(store.at("a")).await.unwrap();
    store.mend();
    let rows = (0..100).map(|row| Slab::from_vec([2048], vec![row as u8; 2048]));
    array.write_stream(.., stream::iter(rows)).await.unwrap();
    assert_eq!(store.count("put a/c/"), 1);
    assert_eq!(array.read((.., 2047)).await.unwrap().as_bytes(), Vec::from_iter(0..100));
}
