//! A store that counts what is asked of it, and holds back or fails requests on demand.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use hyperslab::store::{
    BoxFuture, BoxStream, ByteRange, Capabilities, Entry, Get, List, MemoryStore, Object, Put,
    Store,
};
use hyperslab::{Array, Compressor, DataType, Engine, Error, ErrorKind, Location, Slab};
use parking_lot::Mutex;
use tokio::sync::watch;

/// An amount, with the most that it has been.
#[derive(Debug, Default)]
pub struct Gauge {
    now: AtomicUsize,
    most: AtomicUsize,
}

pub struct Raised(Arc<Gauge>, usize);

impl Gauge {
    pub fn now(&self) -> usize {
        self.now.load(SeqCst)
    }

    pub fn most(&self) -> usize {
        self.most.load(SeqCst)
    }

    pub fn raise(self: &Arc<Self>, amount: usize) -> Raised {
        self.most.fetch_max(self.now.fetch_add(amount, SeqCst) + amount, SeqCst);
        Raised(self.clone(), amount)
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        self.0.now.fetch_sub(self.1, SeqCst);
    }
}

struct Piece {
    bytes: Bytes,
    _live: Raised,
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// What happens to one request for a chunk, once it has taken its value.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    Fails(ErrorKind),
    Hangs,
    /// It ignores a closed gate.
    Passes,
}

#[derive(Debug, Default)]
pub struct Watched {
    pub inner: MemoryStore,
    /// Gets and puts that have begun and not ended.
    pub requests: Arc<Gauge>,
    /// Bytes of bodies that were handed over and not yet dropped.
    pub bodies: Arc<Gauge>,
    gets: Mutex<Vec<(String, ByteRange)>>,
    fates: Mutex<Vec<Fate>>,
    closed: watch::Sender<bool>,
}

impl Watched {
    pub fn new() -> Arc<Watched> {
        Arc::default()
    }

    pub fn at(self: &Arc<Self>, path: &str, engine: &Engine) -> Location {
        Location::in_store(self.clone(), path)
            .with_engine(engine.clone())
            .with_option("hedge", false)
    }

    /// While the gate is closed, a get of a chunk takes its value and then waits.
    pub fn close_gate(&self, closed: bool) {
        self.closed.send_replace(closed);
    }

    pub fn next_get(&self, fate: Fate) {
        self.fates.lock().push(fate);
    }

    /// The gets of chunks since the last call.
    pub fn take_gets(&self) -> Vec<(String, ByteRange)> {
        std::mem::take(&mut self.gets.lock())
    }

    pub fn take_keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.take_gets().into_iter().map(|(key, _)| key).collect();
        keys.sort();
        keys
    }
}

impl Store for Watched {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move {
            let (_request, range) = (self.requests.raise(1), request.range.clone());
            tokio::task::yield_now().await;
            let mut reply = self.inner.get(key, request).await?;
            // A probe's random name may end in a digit, as a chunk's does.
            if key.ends_with(|last: char| last.is_ascii_digit()) && !key.contains(".hyperslab-") {
                self.gets.lock().push((key.to_owned(), range));
                let fate = self.fates.lock().pop();
                if !matches!(fate, Some(Fate::Passes)) {
                    self.closed.subscribe().wait_for(|closed| !closed).await.unwrap();
                }
                match fate {
                    Some(Fate::Fails(kind)) => return Err(Error::new(kind, "on purpose")),
                    Some(Fate::Hangs) => std::future::pending().await,
                    _ => {}
                }
            }
            if let Some(object) = &mut reply {
                let gauge = self.bodies.clone();
                let body = std::mem::replace(&mut object.body, Box::pin(futures::stream::empty()));
                object.body = Box::pin(body.map_ok(move |bytes| {
                    Bytes::from_owner(Piece { _live: gauge.raise(bytes.len()), bytes })
                }));
            }
            Ok(reply)
        })
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let _request = self.requests.raise(1);
            tokio::task::yield_now().await;
            self.inner.put(key, request).await
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        self.inner.delete(key)
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        self.inner.list(folder, request)
    }

    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }
}

/// The numbers from `first` on.
pub fn counting<const N: usize>(shape: [u64; N], first: u32) -> Slab {
    Slab::from_vec(shape, (first..).take(shape.iter().product::<u64>() as usize).collect()).unwrap()
}

/// An uncompressed array of the numbers from 0 on, with one chunk for each row.
pub async fn rows(place: impl Into<Location>, count: u64, len: u64) -> Array {
    let builder = Array::builder([count, len], DataType::UInt32).chunks([1, len]);
    let array = builder.compressor(Compressor::none()).create(place).await.unwrap();
    array.write(.., counting([count, len], 0)).await.unwrap();
    array
}

/// Returns when every task is waiting. The clock must be paused, and chunks so small that no worker
/// thread is involved.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// Turns a deadlock into a failure.
pub async fn ends<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(600), work).await.expect("deadlock")
}

/// Like [`ends`], for what must not wait for a store's timeout or for its retries to run out.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(50), work).await.expect("it is held up")
}

pub async fn until(holds: impl Fn() -> bool) {
    soon(async {
        while !holds() {
            settle().await;
        }
    })
    .await;
}
