//! A slow store gets enough transfers in flight, and holds up no other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures::{StreamExt, stream};
use hyperslab::store::{BoxFuture, ByteRange, Capabilities, Get, MemoryStore, Object, Put, Store};
use hyperslab::{Array, Compressor, DataType, Engine, Error, ErrorKind, Location, Slab};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::support::{Gauge, Watched, counting, rows, settle, soon, until};

const MIB: u64 = 1 << 20;

/// Answers at once, but the chunks of the array `slow` take as long as the test likes.
#[derive(Debug, Default)]
struct Throttled {
    inner: MemoryStore,
    stalled: watch::Sender<bool>,
    /// Their puts get a 503.
    busy: AtomicBool,
    /// Their puts and bodies that are under way.
    transfers: Arc<Gauge>,
}

impl Throttled {
    fn transfer(&self) -> impl Future<Output = ()> + use<> {
        let (mut stalled, gauge) = (self.stalled.subscribe(), self.transfers.clone());
        async move {
            let _transfer = gauge.raise(1);
            stalled.wait_for(|stalled| !stalled).await.unwrap();
        }
    }
}

fn is_slow(key: &str) -> bool {
    key.starts_with("slow/") && key.ends_with(|last: char| last.is_ascii_digit())
}

impl Store for Throttled {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move {
            if !is_slow(key) {
                return self.inner.get(key, request).await;
            }
            let is_probe = request.range != ByteRange::All && request.version.is_none();
            let mut object = self.inner.get("any chunk", request).await?.unwrap();
            if is_probe {
                return Ok(Some(object));
            }
            let (transfer, body) = (self.transfer(), object.body);
            let delayed = async {
                transfer.await;
                body
            };
            object.body = stream::once(delayed).flatten().boxed();
            Ok(Some(object))
        })
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if !is_slow(key) {
                return self.inner.put(key, request).await;
            } else if self.busy.load(SeqCst) {
                return Err(Error::new(ErrorKind::Unavailable, "HTTP 503"));
            }
            self.transfer().await;
            self.inner.put("any chunk", request).await
        })
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.inner.capabilities();
        capabilities.list = false;
        capabilities
    }
}

/// A group on a throttled store, whose array `slow` has `count` chunks of `bytes`.
struct Host {
    store: Arc<Throttled>,
    group: hyperslab::Group,
    slow: Array,
}

impl Host {
    async fn new(engine: &Engine, count: u64, bytes: u64) -> Host {
        let store = Arc::new(Throttled::default());
        let root = Location::in_store(store.clone(), "").with_engine(engine.clone());
        let root = root.with_option("hedge", false).with_option("timeout_seconds", 1e6);
        let root = root.with_option("retry_seconds", 1e6);
        let group = hyperslab::Group::create(root).await.unwrap();
        let slow = raw(count, bytes).create_in(&group, "slow").await.unwrap();
        slow.write(0..1, zeros(1, bytes)).await.unwrap();
        store.stalled.send_replace(true);
        Host { store, group, slow }
    }

    /// Reads each chunk in a call of its own.
    fn read_each(&self) -> JoinSet<Slab> {
        let read = |(row, array): (u64, Array)| async move { array.read(row).await.unwrap() };
        (0..self.slow.shape()[0]).map(|row| (row, self.slow.clone())).map(read).collect()
    }

    /// Checks that `call` comes to have `count` transfers in flight, and never more.
    async fn reaches<T>(&self, count: usize, call: impl Future<Output = hyperslab::Result<T>>) {
        let release = async {
            until(|| self.store.transfers.now() >= count).await;
            tokio::time::sleep(Duration::from_millis(200)).await;
            self.store.stalled.send_replace(false);
        };
        tokio::join!(call, release).0.unwrap();
        assert_eq!(self.store.transfers.most(), count);
    }
}

fn raw(count: u64, bytes: u64) -> hyperslab::ArrayBuilder {
    Array::builder([count, bytes], DataType::UInt8)
        .chunks([1, bytes])
        .compressor(Compressor::none())
}

fn zeros(count: u64, bytes: u64) -> Slab {
    Slab::from_vec([count, bytes], vec![0_u8; (count * bytes) as usize]).unwrap()
}

/// The default settings of two cores.
fn two_cores() -> hyperslab::EngineBuilder {
    Engine::builder().threads(2)
}

async fn round_trip(array: &Array) {
    let values = zeros(array.shape()[0], array.shape()[1]);
    soon(array.write(.., values.clone())).await.unwrap();
    assert!(soon(array.read(..)).await.unwrap() == values);
}

#[tokio::test]
async fn puts_in_flight_grow_to_what_memory_allows() {
    let cases = [(None, 8, 32), (None, 1, 64), (Some(128), 4, 8), (Some(256), 4, 16)];
    for (memory, mib, puts) in cases {
        let engine = memory.map_or_else(two_cores, |memory| two_cores().memory(memory * MIB));
        let host = Host::new(&engine.build().unwrap(), puts + 2, mib * MIB).await;
        host.reaches(puts as usize, host.slow.write(.., zeros(puts + 2, mib * MIB))).await;
    }
}

#[tokio::test]
async fn downloads_in_flight_grow_to_what_memory_allows() {
    // Of a chunk of 8 MiB, one range tells the version, and three follow.
    for (memory, mib, gets) in [(1024, 4, 64), (1024, 8, 48), (128, 4, 8)] {
        let engine = two_cores().memory(memory * MIB).build().unwrap();
        let host = Host::new(&engine, gets + 2, mib * MIB).await;
        let rows = if mib == 8 { 20 } else { gets + 2 };
        host.reaches(gets as usize, host.slow.read(0..rows)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fast_store_keeps_few_bytes_in_flight() {
    // The window is 14 MiB. Each long pause of this process may double it, so the least peak counts.
    let mut peaks = Vec::new();
    for _ in 0..5 {
        let store = Watched::new();
        let array = rows(store.at("a", &two_cores().build().unwrap()), 64, 1 << 19).await;
        array.read(..).await.unwrap();
        if (2 << 20..=28 << 20).contains(&store.bodies.most()) {
            return;
        }
        peaks.push(store.bodies.most());
    }
    panic!("{peaks:?}");
}

#[tokio::test]
async fn a_host_that_trickles_holds_up_no_other() {
    let engine = two_cores().memory(256 * MIB).build().unwrap();
    let host = Host::new(&engine, 100, 4 * MIB).await;
    let _reads = host.read_each();
    // Eight ninths of the 80 MiB for transfers.
    until(|| host.store.transfers.now() == 17).await;
    let folder = tempfile::tempdir().unwrap();
    let disk = Location::from(folder.path()).with_engine(engine.clone());
    for healthy in [Watched::new().at("a", &engine), disk] {
        round_trip(&raw(4, 4 * MIB).create(healthy).await.unwrap()).await;
    }
    assert_eq!(host.store.transfers.most(), 17);
}

#[tokio::test]
async fn unanswered_requests_hold_up_neither_local_disk_nor_another_host() {
    let engine = two_cores().build().unwrap();
    let host = Host::new(&engine, 200, 16).await;
    let _reads = host.read_each();
    until(|| host.store.transfers.now() == 71).await;
    round_trip(&soon(raw(20, 16).create(Watched::new().at("a", &engine))).await.unwrap()).await;

    // Local disk is served even when hosts have taken all 80 requests between them.
    let mut others = Vec::new();
    for left in [8, 1] {
        let other = Host::new(&engine, 200, 16).await;
        let reads = other.read_each();
        until(|| other.store.transfers.now() == left).await;
        others.push((other, reads));
    }
    let folder = tempfile::tempdir().unwrap();
    let disk = Location::from(folder.path()).with_engine(engine.clone());
    soon(raw(20, 16).create(&disk)).await.unwrap();
    round_trip(&soon(Array::open(disk)).await.unwrap()).await;
    assert_eq!(host.store.transfers.most(), 71);
}

#[tokio::test]
async fn a_call_that_stalls_holds_up_no_other_on_its_host() {
    let host = Host::new(&two_cores().build().unwrap(), 200, MIB).await;
    let slow = host.slow.clone();
    let _read = JoinSet::from_iter([async move { slow.read(..).await }]);
    until(|| host.store.transfers.now() == 64).await;
    round_trip(&soon(raw(4, MIB).create_in(&host.group, "fast")).await.unwrap()).await;
    assert_eq!(host.store.transfers.most(), 64);
}

#[tokio::test(start_paused = true)]
async fn a_write_holds_nothing_while_it_waits_to_retry() {
    // One chunk fills the budget for buffers, and one request that for requests.
    let engine = two_cores().memory(64 << 10).max_requests(1).build().unwrap();
    for columns in [0..16_384, 0..1] {
        let host = Host::new(&engine, 8, 16_384).await;
        host.store.stalled.send_replace(false);
        host.store.busy.store(true, SeqCst);
        let (slow, retries) = (host.slow.clone(), engine.stats().retries());
        let values = zeros(8, columns.end);
        let write = tokio::spawn(async move { slow.write((.., columns), values).await });
        until(|| engine.stats().retries() > retries + 10).await;

        round_trip(&raw(4, 16_384).create_in(&host.group, "fast").await.unwrap()).await;
        round_trip(&raw(4, 16_384).create(Watched::new().at("a", &engine)).await.unwrap()).await;
        assert!(!write.is_finished());
        host.store.busy.store(false, SeqCst);
        write.await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_hit_passes_the_reads_that_wait_for_its_store() {
    let engine = two_cores().memory(256 << 10).cache(MIB, Duration::MAX).build().unwrap();
    let store = Watched::new();
    let array = rows(store.at("a", &engine), 50, 4096).await;
    array.read(0).await.unwrap();
    store.close_gate(true);
    let read = |(row, array): (u64, Array)| async move { array.read(row).await };
    let _misses: JoinSet<_> = (1..50).map(|row| (row, array.clone())).map(read).collect();
    settle().await;
    assert!((1..10).contains(&store.requests.now()), "{:?}", store.requests);
    let hit = tokio::time::timeout(Duration::from_millis(1), array.read(0)).await;
    assert_eq!(hit.unwrap().unwrap(), counting([4096], 0));
}
