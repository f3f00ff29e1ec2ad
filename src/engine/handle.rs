//! The engine that callers configure and share.

use std::fmt;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use super::budget::Permit;
use super::budgets::Limits;
use super::cache::Cache;
use super::pool::Pool;
use super::registry::Registry;
use super::stats::{Counters, Stats};
use crate::error::{Error, Result};
use crate::store::{Descriptors, PerProcess};

const MIB: u64 = 1 << 20;

/// The threads, limits and cache that reads and writes share.
///
/// Locations with no engine of their own use one with the default settings. Build your own to change
/// those, or to see [`stats`](Engine::stats). Clones share everything, and its threads end when the
/// last clone and the last handle that uses it are dropped.
///
/// ```
/// use std::time::Duration;
/// use hyperslab::{Engine, Location};
///
/// let engine = Engine::builder().memory(256 << 20).cache(64 << 20, Duration::from_secs(30)).build()?;
/// let place = Location::new("s3://bucket/era5.zarr").with_engine(engine.clone());
/// assert_eq!(engine.stats().requests(), 0);
/// # Ok::<(), hyperslab::Error>(())
/// ```
#[derive(Clone)]
pub struct Engine(pub(super) Arc<Resources>);

pub(super) struct Resources {
    pub limits: Arc<Limits>,
    /// Fair locks of the keys that are contended. They are no part of what keeps writes safe.
    pub update_locks: Registry,
    write_queues: Registry,
    indexes: Cache,
    cache: Option<Cache>,
    counters: Counters,
    max_requests: usize,
    max_read: u64,
    memory: u64,
    process: u32,
}

impl Engine {
    /// Starts from the default settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// What the engine has done since it was built.
    pub fn stats(&self) -> Stats {
        self.0.counters.snapshot()
    }

    /// The engine of locations that name none.
    pub(crate) fn shared() -> Result<&'static Engine> {
        static SHARED: PerProcess<Result<Engine>> = PerProcess::new();
        SHARED.get_or_init(|| Engine::builder().build()).as_ref().map_err(Error::clone)
    }

    /// Refuses an engine whose threads stayed behind in a parent process.
    pub(crate) fn alive(&self) -> Result<&Engine> {
        if self.0.process != std::process::id() {
            return Err(Error::invalid("this engine was built before a fork; build a new one"));
        }
        Ok(self)
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.0.limits.pool
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.0.counters
    }

    pub(crate) fn cache(&self) -> Option<&Cache> {
        self.0.cache.as_ref()
    }

    /// The indexes of objects that are read in ranges. They have no age, since each range is asked
    /// for at its index's version.
    pub(crate) fn indexes(&self) -> &Cache {
        &self.0.indexes
    }

    /// Where the writers of one object meet.
    pub(crate) fn write_queues(&self) -> &Registry {
        &self.0.write_queues
    }

    /// The limit on work in flight, in bytes.
    pub(crate) fn memory(&self) -> u64 {
        self.0.memory
    }

    /// The requests that one call may have in flight.
    pub(crate) fn max_requests(&self) -> usize {
        self.0.limits.requests_per_call()
    }

    pub(crate) fn max_read(&self) -> u64 {
        self.0.max_read
    }

    /// A permit to read a slab before it is asked for, if one is free now.
    pub(crate) fn try_read_ahead(&self, bytes: u64) -> Option<Permit> {
        self.0.limits.try_read_ahead(bytes)
    }

    /// Runs CPU-bound work on a worker thread.
    pub(crate) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.limits.pool.run(work).await
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("threads", &self.0.limits.pool.threads())
            .field("max_requests", &self.0.max_requests)
            .field("memory", &self.0.memory)
            .finish_non_exhaustive()
    }
}

/// The settings of an [`Engine`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EngineBuilder {
    threads: Option<usize>,
    max_requests: Option<usize>,
    memory: Option<u64>,
    max_read: Option<u64>,
    cache: Option<(u64, Duration)>,
}

impl EngineBuilder {
    /// How many threads decode and encode. The default is one for each core. Each may have a file
    /// open, so there are no more than an eighth of the limit on open files.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// How many requests may be in flight to remote stores, over all calls, and as many to local
    /// disk. One call takes four fifths at most. The default is 80, and 20 more for each thread past
    /// two, up to 640. The limit on open files may lower it.
    pub fn max_requests(self, requests: usize) -> Self {
        Self { max_requests: Some(requests), ..self }
    }

    /// How many bytes the work in flight may hold, over all calls; further calls wait. The default
    /// is 1 GiB, or 256 MiB for each thread if that is more.
    ///
    /// A store serves larger reads one at a time. Slabs that were returned, and the cache, do not count.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// The size in bytes past which a read is refused. The default is 16 GiB.
    pub fn max_read(self, bytes: u64) -> Self {
        Self { max_read: Some(bytes), ..self }
    }

    /// Keeps up to `bytes` of decoded chunks. One older than `max_age` is checked against the store
    /// before it is used. Writes through this engine are seen at once. The default is no cache.
    pub fn cache(self, bytes: u64, max_age: Duration) -> Self {
        Self { cache: Some((bytes, max_age)), ..self }
    }

    /// Starts the engine's threads.
    ///
    /// # Errors
    ///
    /// If a limit is zero, or a thread cannot be started.
    pub fn build(self) -> Result<Engine> {
        let threads = self
            .threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        let descriptors = Descriptors::of_process();
        let threads = threads.min(descriptors.threads);
        let per_thread = |amount: u64| amount.saturating_mul(threads.max(2) as u64);
        let max_requests = self.max_requests.unwrap_or(40 + per_thread(20).min(600) as usize);
        let memory = self.memory.unwrap_or(per_thread(256 * MIB).max(1024 * MIB));
        let limits = [
            ("threads", threads as u64),
            ("max_requests", max_requests as u64),
            ("memory", memory),
        ];
        if let Some((name, _)) = limits.iter().find(|(_, limit)| *limit == 0) {
            return Err(Error::invalid(format_args!("an engine's `{name}` must be at least 1")));
        }
        Ok(Engine(Arc::new(Resources {
            limits: Arc::new(Limits::new(Pool::start(threads)?, memory, max_requests, descriptors)),
            update_locks: Registry::default(),
            write_queues: Registry::default(),
            indexes: Cache::new(memory / 16, Duration::MAX),
            cache: self.cache.map(|(bytes, max_age)| Cache::new(bytes, max_age)),
            counters: Counters::default(),
            max_requests,
            max_read: self.max_read.unwrap_or(16 << 30),
            memory,
            process: std::process::id(),
        })))
    }
}
