//! A slow write to a chunk gets through beside a loop of quick ones.

use std::time::Duration;

use hyperslab::store::{BoxFuture, Capabilities, Get, MemoryStore, Object, Put, Store};
use hyperslab::{Array, Axis, Engine, Location, Slab};

use super::support::{counting, rows, soon};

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
