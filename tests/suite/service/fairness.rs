//! A slow write to a chunk gets through beside a loop of quick ones.

use std::time::Duration;

use hyperslab::store::{BoxFuture, Capabilities, Get, MemoryStore, Object, Put, Store};
use hyperslab::{Array, Axis, Engine, Location, Slab};

use super::support::{counting, rows, soon, until};

/// Takes ten times as long to put a chunk that starts with 7.
#[derive(Debug, Default)]
struct Uneven(MemoryStore);

impl Store for Uneven {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        self.0.get(key, request)
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let millis = if request.content[0] == 7 { 100 } else { 10 };
            tokio::time::sleep(Duration::from_millis(millis)).await;
            self.0.put(key, request).await
        })
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.0.capabilities();
        capabilities.list = false;
        capabilities
    }
}

/// Writes 7 to the first `len` values through `slow`, while `quick` counts up in the next one.
async fn race(slow: &Array, quick: &Array, len: u64) {
    let done = std::cell::Cell::new(false);
    let sevens = Slab::from_vec([len], vec![7_u32; len as usize]).unwrap();
    let slow_write = async {
        slow.write((0, Axis::from(Vec::from_iter((0..len).rev()))), sevens.clone()).await.unwrap();
        done.set(true);
    };
    let quick_writes = async {
        let mut last = 0;
        while !done.get() {
            last += 1;
            quick.write((0, len..len + 1), counting([1], last)).await.unwrap();
        }
        last
    };
    let (last, ()) = soon(async { tokio::join!(quick_writes, slow_write) }).await;
    assert_eq!(slow.read((0, 0..len)).await.unwrap(), sevens);
    assert_eq!(slow.read((0, len..len + 1)).await.unwrap(), counting([1], last));
}

#[tokio::test(start_paused = true)]
async fn a_writer_that_lost_goes_before_the_others_of_its_engine() {
    let engine = Engine::builder().build().unwrap();
    let location = Location::in_store(Uneven::default(), "a").with_engine(engine.clone());
    let array = rows(location, 1, 4).await;
    race(&array, &array, 2).await;
    assert!((1..=2).contains(&engine.stats().conflicts()), "{:?}", engine.stats());
}

/// Two engines share nothing but the files, as two processes do.
#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_writer_that_lost_on_local_disk_is_waited_for_by_other_engines() {
    let (folder, len) = (tempfile::tempdir().unwrap(), 1 << 17);
    let engines = [0, 1].map(|_| Engine::builder().threads(1).build().unwrap());
    let at = |engine: &Engine| {
        Location::from(folder.path()).with_engine(engine.clone()).with_option("fsync", false)
    };
    let slow = rows(at(&engines[0]), 1, len + 1).await;
    race(&slow, &Array::open(at(&engines[1])).await.unwrap(), len).await;
    assert!(engines[0].stats().conflicts() <= 5, "{:?}", engines[0].stats());
}

/// Writers that waited with their permits would starve one that has a claim of its own, and two
/// processes could so wait for each other.
#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn writers_that_wait_for_other_processes_hold_up_no_other_chunk() {
    let (folder, len) = (tempfile::tempdir().unwrap(), 1 << 16);
    // A chunk takes all the memory for buffers.
    let engine = Engine::builder().threads(1).memory(1 << 20).build().unwrap();
    let location = Location::from(folder.path()).with_engine(engine.clone());
    let array = rows(location.with_option("timeout_seconds", 3600), 5, len).await;
    let claim = |row| {
        let file = std::fs::File::open(folder.path().join(format!("{row}.0"))).unwrap();
        file.lock().map(|()| file).unwrap()
    };
    let claims = [0, 1, 2, 3].map(claim);
    let write = async |row| array.write((row, 0..1), counting([1], 7)).await.unwrap();
    let other = async {
        until(|| engine.stats().conflicts() >= 4).await;
        write(4).await;
        assert_eq!(array.read((0, 0..1)).await.unwrap(), counting([1], 0));
        claims.iter().for_each(|claim| claim.unlock().unwrap());
    };
    soon(async { tokio::join!(futures::future::join_all((0..4).map(write)), other) }).await;
    assert_eq!(array.read((.., 0)).await.unwrap().to_vec::<u32>().unwrap(), [7; 5]);
}

#[cfg(unix)]
#[tokio::test]
async fn the_claim_of_a_suspended_writer_is_passed() {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::from(folder.path()).with_option("timeout_seconds", 0.05);
    rows(folder.path(), 1, 4).await;
    let array = Array::open(location.with_option("retry_seconds", 0)).await.unwrap();
    let suspended = std::fs::File::open(folder.path().join("0.0")).unwrap();
    suspended.lock().unwrap();
    soon(array.write((0, 0..1), counting([1], 7))).await.unwrap();
    assert_eq!(array.read((0, 0..1)).await.unwrap(), counting([1], 7));
}
