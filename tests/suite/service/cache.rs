//! The cache of decoded chunks.

use std::time::Duration;

use hyperslab::store::{ByteRange, Put, Store};
use hyperslab::{Array, DataType, Engine, ErrorKind, Location, Result, Slab};
use tokio::task::{JoinHandle, JoinSet};

use super::support::{Fate, Watched, counting, rows, settle};

const MAX_AGE: Duration = Duration::from_secs(30);

fn caching(bytes: u64) -> Engine {
    Engine::builder().cache(bytes, MAX_AGE).build().unwrap()
}

fn spawn_read(array: &Array) -> JoinHandle<Result<Slab>> {
    let array = array.clone();
    tokio::spawn(async move { array.read(0).await })
}

#[tokio::test(start_paused = true)]
async fn the_least_recently_used_chunk_makes_room() {
    // Room for four chunks of 16 KiB.
    let (store, engine) = (Watched::new(), caching(72 << 10));
    let array = rows(store.at("a", &engine), 5, 4096).await;
    for row in [0, 1, 2, 3, 0, 4, 0, 2, 3, 4, 1] {
        assert_eq!(array.read(row).await.unwrap(), counting([4096], row * 4096));
    }
    assert_eq!(store.take_keys(), ["a/0.0", "a/1.0", "a/1.0", "a/2.0", "a/3.0", "a/4.0"]);
    assert_eq!(engine.stats().cache_hits(), 5);
}

#[tokio::test]
async fn a_chunk_that_would_push_out_the_rest_is_not_kept() {
    let (store, engine) = (Watched::new(), caching(16 << 10));
    let small = rows(store.at("small", &engine), 1, 4).await;
    let large = rows(store.at("large", &engine), 1, 4096).await;
    // The size of strings is known only once they are decoded.
    let text =
        Array::builder([1], DataType::String).create(store.at("text", &engine)).await.unwrap();
    text.write(.., Slab::from_strings([1], ["x".repeat(20_000)]).unwrap()).await.unwrap();
    for array in [&small, &large, &text, &small, &large, &text] {
        array.read(..).await.unwrap();
    }
    assert_eq!(store.take_keys(), ["large/0.0", "large/0.0", "small/0.0", "text/0", "text/0"]);
}

#[tokio::test(start_paused = true)]
async fn an_old_entry_is_checked_against_the_stores_version() {
    let (store, engine) = (Watched::new(), caching(1 << 20));
    let array = rows(store.at("a", &engine), 1, 4).await;
    let read_after = async |wait| {
        tokio::time::advance(wait).await;
        let values = array.read(0).await.unwrap().to_vec::<u32>().unwrap();
        (values[1], store.take_gets().into_iter().map(|(_, range)| range).collect::<Vec<_>>())
    };
    let replace = |first| store.inner.put("a/0.0", Put::new(counting([4], first).into_bytes()));
    let (probe, all) = (|| ByteRange::Bounded(0..1), || ByteRange::All);

    assert_eq!(read_after(Duration::ZERO).await, (1, vec![all()]));
    assert_eq!(read_after(MAX_AGE).await, (1, vec![probe()]));
    replace(10).await.unwrap();
    assert_eq!(read_after(MAX_AGE / 2).await, (1, vec![]));
    assert_eq!(read_after(MAX_AGE / 2).await, (11, vec![probe(), all()]));
    store.inner.delete("a/0.0").await.unwrap();
    assert_eq!(read_after(MAX_AGE).await, (0, vec![probe()]));
    replace(20).await.unwrap();
    assert_eq!(read_after(MAX_AGE / 2).await, (0, vec![]));
    assert_eq!(read_after(MAX_AGE / 2).await, (21, vec![all()]));
}

#[tokio::test(start_paused = true)]
async fn concurrent_reads_share_one_fetch_and_its_failure() {
    let (store, engine) = (Watched::new(), caching(1 << 20));
    let array = rows(store.at("a", &engine), 1, 4).await;
    store.next_get(Fate::Fails(ErrorKind::Io));
    for expected in [Err(ErrorKind::Io), Ok(counting([4], 0))] {
        store.close_gate(true);
        let readers: JoinSet<_> = (0..50).map(|_| spawn_read(&array)).collect();
        settle().await;
        store.close_gate(false);
        for outcome in readers.join_all().await {
            assert_eq!(outcome.unwrap().map_err(|error| error.kind()), expected);
        }
        assert_eq!(store.take_keys(), ["a/0.0"]);
    }
    assert_eq!(engine.stats().cache_hits(), 49);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_read_takes_over_from_a_cancelled_one() {
    let store = Watched::new();
    let array = rows(store.at("a", &caching(1 << 20)), 1, 4).await;
    store.next_get(Fate::Hangs);
    let first = spawn_read(&array);
    settle().await;
    let second = spawn_read(&array);
    settle().await;
    first.abort();
    assert_eq!(second.await.unwrap().unwrap(), counting([4], 0));
    assert_eq!(store.take_gets().len(), 2);
}

#[tokio::test]
async fn every_kind_of_write_is_seen_through_every_handle() {
    let (store, folder, engine) = (Watched::new(), tempfile::tempdir().unwrap(), caching(1 << 20));
    let remote = || store.at("a", &engine);
    let local = || Location::from(folder.path().join("a")).with_engine(engine.clone());
    for place in [&remote as &dyn Fn() -> Location, &local] {
        let writer = rows(place(), 1, 4).await;
        let reader = Array::open(place().with_option("read_only", true)).await.unwrap();
        let both_read = async |expected: [u32; 4]| {
            for array in [&reader, &writer, &reader] {
                assert_eq!(array.read(0).await.unwrap().as_slice::<u32>().unwrap(), expected);
            }
        };
        let hits = engine.stats().cache_hits();
        both_read([0, 1, 2, 3]).await;
        assert!(engine.stats().cache_hits() > hits);
        writer.write(0, counting([4], 10)).await.unwrap();
        both_read([10, 11, 12, 13]).await;
        writer.write((0, 1..2), counting([1], 20)).await.unwrap();
        both_read([10, 20, 12, 13]).await;
        writer.resize([1, 3]).await.unwrap();
        writer.resize([1, 4]).await.unwrap();
        both_read([10, 20, 12, 0]).await;
        Array::builder_like(&writer).overwrite(true).create(place()).await.unwrap();
        both_read([0; 4]).await;
        writer.write(0, counting([4], 30)).await.unwrap();
        both_read([30, 31, 32, 33]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_fetch_that_began_before_a_write_serves_no_later_read() {
    let store = Watched::new();
    let array = rows(store.at("a", &caching(1 << 20)), 1, 4).await;
    store.close_gate(true);
    let early = spawn_read(&array);
    settle().await;
    array.write(0, counting([4], 10)).await.unwrap();
    store.next_get(Fate::Passes);
    assert_eq!(array.read(0).await.unwrap(), counting([4], 10));
    store.close_gate(false);
    assert_eq!(early.await.unwrap().unwrap(), counting([4], 0));
    assert_eq!(array.read(0).await.unwrap(), counting([4], 10));
    assert_eq!(store.take_gets().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn stores_with_the_same_keys_keep_their_own_entries() {
    let (one, other, engine) = (Watched::new(), Watched::new(), caching(1 << 20));
    let (first, second) = (rows(one.at("a", &engine), 1, 4), rows(other.at("a", &engine), 1, 4));
    let (first, second) = (first.await, second.await);
    second.write(0, counting([4], 10)).await.unwrap();
    for _ in 0..3 {
        assert_eq!(first.read(0).await.unwrap(), counting([4], 0));
        assert_eq!(second.read(0).await.unwrap(), counting([4], 10));
    }
    assert_eq!((one.take_gets().len(), other.take_gets().len()), (1, 1));
}
