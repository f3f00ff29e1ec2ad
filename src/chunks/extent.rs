//! The stored bytes of one object, and the ways to get at them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, MutexGuard};
use tracing::Span;

use super::grid::Coords;
use super::table::{ChunkTable, Reference, Target};
use crate::engine::{Engine, Fetched, StoreClient};
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::store::{BoxFuture, ByteRange, Get, ReadAt, Uninit, Version};

/// An object of this size is worth fetching as parallel ranges, and sharing among threads.
pub(super) const PARALLEL_FETCH_BYTES: u64 = 8 << 20;
/// The size of one such range, or of one thread's share.
pub(super) const RANGE_BYTES: u64 = 2 << 20;
/// Ranges this close are fetched as one.
pub(super) const MAX_GAP_BYTES: u64 = 64 << 10;

/// The ranges that may wait to be joined. They are outside the budget, which covers the whole.
const MAX_PARTS_AHEAD: usize = 16;

/// How long a host's ETag may take to stand for one content.
const SETTLING_PAUSE: Duration = Duration::from_secs(2);

/// Bytes of a file that is pinned to one version.
pub(crate) trait FileRange: ReadAt {
    fn url(&self) -> String;

    /// Differs for each opening of a file, so that nothing cached from another one is used.
    fn origin(&self) -> u64;

    /// Whether [`ReadAt`] works, which needs no runtime.
    fn is_local(&self) -> bool;

    /// Whether `fetch` lends memory that a slab may point into.
    fn is_mapped(&self) -> bool;

    fn fetch(&self, range: Range<u64>) -> BoxFuture<'_, Bytes>;

    /// If its ranges are cheap only in ascending order, the lock that keeps readers from interleaving.
    fn sequential_lock(&self) -> Option<&Mutex<()>> {
        None
    }
}

/// Where a chunk or a shard lies.
#[derive(Clone)]
pub(super) struct Extent {
    client: Arc<StoreClient>,
    holder: Holder,
    /// It is known to exist, so its absence must not read as fill values.
    is_listed: bool,
}

#[derive(Clone)]
enum Holder {
    Key(String, Option<Pin>),
    File(Arc<dyn FileRange>),
    Row(Arc<Row>, Option<Pin>),
}

/// An object of a table, which is looked up when it is fetched.
struct Row {
    table: Arc<dyn ChunkTable>,
    coords: [Coords; 1],
    key: String,
}

/// What every reply must agree with, so that ranges of two versions are never mixed.
#[derive(Clone)]
pub(super) struct Pin {
    pub version: Option<Version>,
    pub size: u64,
}

impl Pin {
    pub fn of(reply: &Fetched) -> Pin {
        Pin { version: reply.version.clone(), size: reply.size }
    }

    /// Whether no other content can pass for this one.
    pub fn is_exact(&self) -> bool {
        self.version.as_ref().is_some_and(|version| !version.is_weak())
    }

    /// Fails, after a pause in which it may settle, if ranges could be of another content.
    pub async fn check_settled(&self) -> Result<()> {
        if !self.version.as_ref().is_some_and(Version::is_unsettled) {
            return Ok(());
        }
        // A small object is sooner fetched whole, as it is after conflicts.
        if self.size > PARALLEL_FETCH_BYTES {
            tokio::time::sleep(SETTLING_PAUSE).await;
        }
        Err(Error::new(ErrorKind::Conflict, "it was being rewritten while it was read"))
    }

    fn admits(&self, reply: &Fetched) -> bool {
        reply.version == self.version && (self.is_exact() || reply.size == self.size)
    }
}

impl Extent {
    pub fn at_key(client: Arc<StoreClient>, key: String, is_listed: bool) -> Extent {
        Extent { client, holder: Holder::Key(key, None), is_listed }
    }

    pub fn in_file(client: Arc<StoreClient>, range: Arc<dyn FileRange>) -> Extent {
        Extent { client, holder: Holder::File(range), is_listed: true }
    }

    pub fn in_table(
        client: Arc<StoreClient>,
        table: Arc<dyn ChunkTable>,
        coords: Coords,
        key: String,
        is_listed: bool,
    ) -> Extent {
        let row = Arc::new(Row { table, coords: [coords], key });
        Extent { client, holder: Holder::Row(row, None), is_listed }
    }

    pub fn url(&self) -> String {
        match &self.holder {
            Holder::Row(row, _) => row.table.describe(&row.key),
            Holder::Key(key, _) => self.client.describe(key),
            Holder::File(file) => file.url(),
        }
    }

    pub fn file(&self) -> Option<&Arc<dyn FileRange>> {
        match &self.holder {
            Holder::Key(..) | Holder::Row(..) => None,
            Holder::File(file) => Some(file),
        }
    }

    /// Whether [`open`](Self::open) works.
    pub fn is_local(&self) -> bool {
        match &self.holder {
            Holder::Key(..) => self.client.store.direct().is_some(),
            Holder::File(file) => file.is_local(),
            Holder::Row(..) => false,
        }
    }

    /// Whether its ranges must be fetched one by one, in ascending order.
    pub fn is_sequential(&self) -> bool {
        self.file().is_some_and(|file| file.sequential_lock().is_some())
    }

    /// Waits until nobody else is reading it, if it is sequential.
    pub async fn lock_if_sequential(&self) -> Option<MutexGuard<'_, ()>> {
        Some(self.file()?.sequential_lock()?.lock().await)
    }

    /// Whether it stands for one version.
    pub fn is_pinned(&self) -> bool {
        !matches!(self.holder, Holder::Key(_, None) | Holder::Row(_, None))
    }

    /// The same object, whose fetches are conflicts once it has changed.
    pub fn pinned(&self, pin: Pin) -> Extent {
        let mut pinned = self.clone();
        if let Holder::Key(_, held) | Holder::Row(_, held) = &mut pinned.holder {
            *held = Some(pin);
        }
        pinned
    }

    /// The object as `reply` had it, if no other content can pass for that.
    pub fn pinned_exactly(&self, reply: &Fetched) -> Option<Extent> {
        (self.file().is_some() || reply.pin().is_some()).then(|| self.pinned(Pin::of(reply)))
    }

    /// Opens a local object. It blocks.
    pub fn open(&self, engine: &Engine) -> Result<Option<Arc<dyn ReadAt>>> {
        engine.counters().requests.add(1);
        let (file, _span) = match &self.holder {
            Holder::File(file) => (Some(file.clone() as _), Span::none()),
            Holder::Row(..) => return Err(Error::task_lost()),
            Holder::Key(key, _) => {
                let span = self.client.span("get", key);
                let direct = self.client.store.direct().ok_or_else(Error::task_lost)?;
                (self.check_listed(direct.open(key)?)?, span)
            }
        };
        Ok(file.map(|file| Arc::new(Counted { file, engine: engine.clone(), _span }) as _))
    }

    /// Fetches at most `limit` bytes. `None` is an absent object.
    pub async fn fetch(&self, range: ByteRange, limit: u64) -> Result<Option<Fetched>> {
        self.fetch_with(range, limit, None).await
    }

    /// Fetches within the budget for bytes in flight. The caller must wait for no other request
    /// while it holds the reply.
    pub async fn fetch_in_budget(
        &self,
        engine: &Engine,
        range: ByteRange,
        limit: u64,
    ) -> Result<Option<Fetched>> {
        self.fetch_with(range, limit, Some(engine)).await
    }

    async fn fetch_with(
        &self,
        range: ByteRange,
        limit: u64,
        budget: Option<&Engine>,
    ) -> Result<Option<Fetched>> {
        let pin = match &self.holder {
            Holder::Key(_, pin) | Holder::Row(_, pin) => pin,
            Holder::File(file) => {
                let range = range.within(file.size());
                return self.fetch_from(&**file, range, limit, budget.is_some()).await.map(Some);
            }
        };
        let version = pin.as_ref().and_then(|pin| pin.version.clone());
        let request = Get { range, version, ..Get::default() };
        let reply = match (&self.holder, budget) {
            (Holder::Key(key, _), Some(engine)) => {
                self.client.get_in_budget(engine, key, request, limit).await?
            }
            (Holder::Key(key, _), None) => self.client.get(key, request, limit).await?,
            (Holder::Row(row, _), _) => Box::pin(row.fetch(request, limit, budget)).await?,
            (Holder::File(_), _) => None,
        };
        // A host may ignore the condition.
        if pin.as_ref().is_some_and(|pin| !reply.as_ref().is_some_and(|reply| pin.admits(reply))) {
            return Err(Error::new(ErrorKind::Conflict, "it was replaced while it was being read"));
        }
        self.check_listed(reply)
    }

    async fn fetch_from(
        &self,
        file: &dyn FileRange,
        range: Range<u64>,
        limit: u64,
        in_budget: bool,
    ) -> Result<Fetched> {
        let (start, len) = (range.start, range.end - range.start);
        if len > limit {
            return Err(Error::oversized(limit));
        }
        let permit = if in_budget { Some(self.client.budgets()?.buffer(len).await) } else { None };
        Ok(Fetched::of_range(file.fetch(range).await?, start, file.size(), permit))
    }

    /// Appends a range of a pinned object to `joined`. It comes in parallel parts, since stores cap
    /// each connection's speed.
    pub async fn join(&self, range: Range<u64>, mut joined: Vec<u8>) -> Result<Vec<u8>> {
        let end = range.end;
        let fetch = |start: u64| async move {
            let range = start..end.min(start + RANGE_BYTES);
            let reply = self.fetch(ByteRange::Bounded(range.clone()), u64::MAX).await?;
            let part = reply.and_then(|reply| Some(reply.content.slice_ref(reply.lend(range)?)));
            part.ok_or_else(|| {
                Error::new(ErrorKind::Unavailable, "the store sent a range cut short")
            })
        };
        let width = self.client.budgets()?.tasks(RANGE_BYTES).min(MAX_PARTS_AHEAD);
        let mut parts =
            stream::iter(range.step_by(RANGE_BYTES as usize)).map(fetch).buffered(width);
        while let Some(part) = parts.try_next().await? {
            joined.try_reserve(part.len()).map_err(Error::too_large)?;
            joined.extend_from_slice(&part);
        }
        Ok(joined)
    }

    /// Names the object in an error. One that is longer than its metadata allows is damaged.
    pub fn name_in(&self, error: Error) -> Error {
        let error = error.at(self.url());
        if error.is(Mark::Oversized) { error.with_kind(ErrorKind::Corrupt) } else { error }
    }

    fn check_listed<T>(&self, found: Option<T>) -> Result<Option<T>> {
        if self.is_listed && found.is_none() {
            let error = Error::new(ErrorKind::NotFound, "the chunk was listed, but has gone");
            return Err(error.advise("was its array moved, deleted or resized meanwhile?"));
        }
        Ok(found)
    }
}

impl Row {
    async fn fetch(
        &self,
        request: Get,
        limit: u64,
        budget: Option<&Engine>,
    ) -> Result<Option<Fetched>> {
        Ok(match self.table.find(&self.coords).await?.pop().flatten() {
            None => None,
            Some(Reference::Inline(bytes)) => {
                let size = bytes.len() as u64;
                Some(Fetched::of_range(bytes, 0, size, None))
            }
            Some(Reference::At(target, within)) => Some(
                self.table.resolve(&target).await?.fetch(within, request, limit, budget).await?,
            ),
        })
    }
}

impl Target {
    /// Opens a local target. It blocks.
    pub(super) fn open(&self, engine: &Engine) -> Result<Arc<dyn ReadAt>> {
        let file = Extent::at_key(self.client.clone(), self.key.clone(), false).open(engine)?;
        file.ok_or_else(|| self.missing())
    }
}

/// A file whose reads show in the engine's statistics, and whose span lasts while it is open.
struct Counted {
    file: Arc<dyn ReadAt>,
    engine: Engine,
    _span: Span,
}

impl ReadAt for Counted {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        self.engine.counters().bytes_read.add(buffer.len() as u64);
        self.file.read_uninit(offset, buffer)
    }

    fn lend(&self, range: Range<u64>) -> Option<&[u8]> {
        let lent = self.file.lend(range);
        lent.inspect(|lent| self.engine.counters().bytes_read.add(lent.len() as u64))
    }
}
