//! Callers wait for room, and never for each other in a circle.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use hyperslab::store::{Put, Store};
use hyperslab::{Array, Compressor, DataType, Engine, ErrorKind, Location};
use tokio::task::JoinSet;

use super::support::{Watched, counting, ends, rows, settle};

#[tokio::test(start_paused = true)]
async fn requests_in_flight_are_limited_over_all_callers() {
    let (store, engine) = (Watched::new(), Engine::builder().max_requests(5).build().unwrap());
    let array = rows(store.at("a", &engine), 40, 16).await;
    store.close_gate(true);
    let mut callers = JoinSet::new();
    for caller in 0..200 {
        let (array, row) = (array.clone(), caller % 38);
        callers.spawn(async move {
            // Each writes what is there already.
            array.write((row, 0..3), counting([3], row * 16)).await.unwrap();
            assert_eq!(array.read(row..row + 3).await.unwrap(), counting([3, 16], row * 16));
        });
    }
    settle().await;
    assert_eq!(store.requests.now(), 5);
    store.close_gate(false);
    ends(callers.join_all()).await;
    assert_eq!(store.requests.most(), 5);
}

#[tokio::test(start_paused = true)]
async fn reads_wait_while_their_outputs_would_pass_the_memory_limit() {
    let (memory, row_bytes) = (256 << 10, 16 << 10);
    let engine = Engine::builder().memory(memory as u64).max_requests(1000).build().unwrap();
    let store = Watched::new();
    let array = rows(store.at("a", &engine), 1, 4096).await;
    store.close_gate(true);
    let read = |array: Array| async move { array.read(0).await.unwrap() };
    let callers: JoinSet<_> = (0..100).map(|_| read(array.clone())).collect();
    settle().await;
    assert!((2..=memory / row_bytes).contains(&store.requests.now()), "{:?}", store.requests);
    store.close_gate(false);
    assert_eq!(ends(callers.join_all()).await, vec![counting([4096], 0); 100]);
}

#[tokio::test(flavor = "multi_thread")]
async fn fetched_bytes_stay_within_the_memory_limit() {
    let engine = Engine::builder().memory(1 << 20).threads(1).max_requests(1000).build().unwrap();
    let store = Watched::new();
    let array = rows(store.at("a", &engine), 16, 16_384).await;
    // One value of each 64 KiB chunk: tiny outputs, and 100 MiB of bodies in all.
    let read = |array: Array| async move { array.read((.., 7)).await.unwrap() };
    let callers: JoinSet<_> = (0..100).map(|_| read(array.clone())).collect();
    let expected: Vec<u32> = (0..16).map(|row| row * 16_384 + 7).collect();
    for slab in ends(callers.join_all()).await {
        assert_eq!(slab.as_slice::<u32>().unwrap(), expected);
    }
    assert!((64 << 10..=1 << 20).contains(&store.bodies.most()), "{:?}", store.bodies);
}

#[tokio::test]
async fn a_read_past_the_largest_size_is_refused_before_any_work() {
    let (store, engine) = (Watched::new(), Engine::builder().max_read(4000).build().unwrap());
    let builder = Array::builder([1_u64 << 30, 1 << 30], DataType::UInt32).chunks([1, 1000]);
    let array = builder.create(store.at("a", &engine)).await.unwrap();
    for refused in [array.read(..).await, array.read((0, 0..1001)).await] {
        let error = refused.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert!(error.to_string().contains("4000"), "{error}");
    }
    assert!(store.take_gets().is_empty());
    assert_eq!(array.read((0, 0..1000)).await.unwrap().len(), 1000);
}

/// Pipes `source` into a new array in three ways at once.
async fn pipe(source: Array, place: Location) {
    let builder = Array::builder([3, 6, 10_000], DataType::UInt32).chunks([1, 4, 6000]);
    let copy = builder.compressor(Compressor::none()).create(place).await.unwrap();
    // `buffered` leaves its reads unpolled while the consumer is at work.
    let reads = || stream::iter(0..6).map(|row| source.read(row)).buffered(4);
    let read_and_write = reads().enumerate().then(|(row, slab)| {
        let (source, copy) = (&source, &copy);
        async move {
            assert_eq!(source.read(row).await?, *slab.as_ref().unwrap());
            copy.write((2, row), slab?).await
        }
    });
    let writes =
        stream::iter(0..6).map(|row| copy.write((2, row), counting([10_000], 0))).buffered(4);
    let refreshes = stream::iter(0..6).map(|_| copy.refresh()).buffered(4);
    writes.chain(refreshes).and_then(|()| copy.refresh()).try_collect::<()>().await.unwrap();
    let streamed = source.read_stream((.., ..));
    tokio::try_join!(
        copy.write_stream(0, streamed),
        copy.write_stream(1, reads()),
        read_and_write.try_collect::<()>(),
    )
    .unwrap();
    for plane in 0..3 {
        assert_eq!(copy.read(plane).await.unwrap(), counting([6, 10_000], 0));
    }
}

#[tokio::test]
async fn nothing_deadlocks_under_the_smallest_limits() {
    let npy = counting([6, 10_000], 0).to_npy().unwrap();
    for cache in [0, 1 << 20] {
        let engine = Engine::builder().threads(1).max_requests(1).memory(160_000);
        let engine = engine.cache(cache, Duration::ZERO).build().unwrap();
        let (store, folder) = (Watched::new(), tempfile::tempdir().unwrap());
        let on_disk = |name: &str| {
            let place = Location::from(folder.path().join(name));
            place.with_engine(engine.clone()).with_option("fsync", false)
        };
        store.put("a.npy", Put::new(npy.clone())).await.unwrap();
        std::fs::write(folder.path().join("a.npy"), &npy).unwrap();
        let sources = [
            rows(store.at("a", &engine), 6, 10_000).await,
            rows(on_disk("a"), 6, 10_000).await,
            Array::open(store.at("a.npy", &engine)).await.unwrap(),
            Array::open(on_disk("a.npy")).await.unwrap(),
        ];
        let pipes = sources.iter().enumerate().flat_map(|(number, source)| {
            let name = format!("{number}.copy");
            [store.at(&name, &engine), on_disk(&name)].map(|place| pipe(source.clone(), place))
        });
        ends(futures::future::join_all(pipes)).await;
        assert_eq!(store.requests.most(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn one_byte_of_memory_is_enough() {
    let engine = Engine::builder().threads(1).max_requests(1).memory(1);
    let engine = engine.cache(1 << 20, Duration::MAX).build().unwrap();
    let store = Watched::new();
    let source = rows(store.at("a", &engine), 4, 5).await;
    let copy = Array::builder_like(&source).create(store.at("b", &engine)).await.unwrap();
    ends(copy.write_stream(.., source.read_stream(..))).await.unwrap();
    assert_eq!(ends(copy.read(..)).await.unwrap(), counting([4, 5], 0));
}
