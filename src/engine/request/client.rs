//! A store as the rest of the crate uses it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tracing::{Instrument, Span, debug_span};

use super::hedge::Hedger;
use super::retry::Backoff;
use crate::engine::budget::Permit;
use crate::engine::budgets::{Budgets, Link};
use crate::engine::handle::Engine;
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::metadata::ZarrFormat;
use crate::remedy;
use crate::store::{
    Condition, Direct, Entry, List, Put, Store, Upload, blocking, runtime, time_to_send,
};

/// Half the time between two writes to a key, where its rate is limited.
pub(super) const KEY_RATE_PAUSE: Duration = Duration::from_millis(500);

/// The options of a location that do not depend on its kind of store.
#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub read_only: bool,
    pub strict: bool,
    pub consolidated: bool,
    pub zarr_format: Option<ZarrFormat>,
    pub single_writer: bool,
    pub require_conditions: bool,
    pub skip_fill_chunks: bool,
    pub forbidden_as_absent: bool,
    pub hedge: bool,
    /// How long a failure that may pass is retried.
    pub retry: Duration,
    /// How long a store may be silent.
    pub timeout: Duration,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy {
            read_only: false,
            strict: false,
            consolidated: true,
            zarr_format: None,
            single_writer: false,
            require_conditions: false,
            skip_fill_chunks: false,
            forbidden_as_absent: false,
            hedge: true,
            retry: Duration::from_secs(60),
            timeout: Duration::from_secs(20),
        }
    }
}

/// What a service does with a put whose condition fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Conditions {
    /// It refuses the put, or lets nobody find out.
    Hold,
    Ignored,
    /// It refuses every conditional put.
    Unsupported,
}

#[derive(Debug)]
pub(crate) struct StoreClient {
    pub store: Arc<dyn Store>,
    pub policy: Policy,
    /// The store reads through another client, which limits, retries and counts its requests.
    pub(super) is_nested: bool,
    write_refusal: OnceLock<Error>,
    pub(super) conditions: OnceLock<Conditions>,
    /// Equal for clients that may share cached chunks.
    pub(crate) origin: u64,
    /// Equal for clients of one host or bucket with the same options, which share its budgets.
    pub(super) store_id: u64,
    engine: Option<Engine>,
    pub(super) hedger: Hedger,
    /// The store has answered before, so a refused connection is an outage and no typo.
    answered: AtomicBool,
}

impl StoreClient {
    pub fn new(
        store: Arc<dyn Store>,
        policy: Policy,
        engine: Option<Engine>,
        origin: u64,
    ) -> StoreClient {
        let (hedger, answered) = Default::default();
        let mut hasher = DefaultHasher::new();
        (origin, store.describe("")).hash(&mut hasher);
        StoreClient {
            store,
            policy,
            is_nested: false,
            write_refusal: OnceLock::new(),
            conditions: OnceLock::new(),
            origin,
            store_id: hasher.finish(),
            engine,
            hedger,
            answered,
        }
    }

    /// A client for a store that reads through this one.
    pub fn nested(&self, store: Arc<dyn Store>) -> StoreClient {
        let client =
            StoreClient::new(store, self.policy.clone(), self.engine.clone(), fastrand::u64(..));
        StoreClient { is_nested: true, ..client }
    }

    pub fn engine(&self) -> Result<&Engine> {
        self.engine.as_ref().map_or_else(|| Engine::shared(), Engine::alive)
    }

    pub fn budgets(&self) -> Result<Budgets> {
        Ok(self.budgets_in(self.engine()?))
    }

    pub(super) fn budgets_in(&self, engine: &Engine) -> Budgets {
        let link = || Link { store: self.store_id, distant: self.hedger.is_distant() };
        Budgets::new(engine.0.limits.clone(), self.store.direct().is_none().then(link))
    }

    pub fn describe(&self, key: &str) -> String {
        self.store.describe(key)
    }

    /// Refuses a write before any work is done for it.
    pub fn check_writable(&self, key: &str) -> Result<()> {
        if let Some(refusal) = self.write_refusal.get() {
            return Err(refusal.clone());
        }
        let reason = if !self.store.capabilities().write {
            "this store is read-only".into()
        } else if self.policy.read_only {
            format!("it was opened with {}", remedy::switch("read_only"))
        } else {
            return Ok(());
        };
        Err(cannot_write(&reason).at(self.describe(key)))
    }

    /// Refuses every write from now on, for a reason that lies with what is at `url`.
    pub fn refuse_writes(&self, reason: &str, url: &str) {
        self.write_refusal.get_or_init(|| cannot_write(reason).at(url));
    }

    /// Stores an object whatever is there. `beneath` is as for [`put_once`](Self::put_once).
    pub async fn put(&self, key: &str, beneath: Option<&str>, content: Bytes) -> Result<()> {
        self.retrying(key, || self.put_once(key, beneath, Put::new(content.clone()))).await
    }

    /// Makes one attempt. Local disk refuses it if the folder `beneath` has gone.
    pub async fn put_once(&self, key: &str, beneath: Option<&str>, request: Put) -> Result<()> {
        self.check_writable(key)?;
        let (size, unconditional) = (request.content.len(), request.condition == Condition::Always);
        let put = async {
            if self.store.direct().is_some() {
                let beneath = beneath.map(str::to_owned);
                let write = move |disk: &dyn Direct, key: &str| {
                    disk.write(key, beneath.as_deref(), &request)
                };
                return self.change_file(key, write).await;
            }
            let _guards = self.begin_change(key).await?;
            let limit = self.policy.timeout.saturating_add(time_to_send(size));
            self.within(limit, self.store.put(key, request)).await
        };
        let outcome = put.instrument(self.span("put", key)).await;
        outcome.map_err(|error| if unconditional { passing_conflict(error) } else { error })?;
        self.engine()?.counters().bytes_written.add(size as u64);
        Ok(())
    }

    /// Waits until `key` may be changed. The guards must last until the change has ended.
    async fn begin_change(&self, key: &str) -> Result<(Permit, Outdated)> {
        let permit = self.budgets()?.write().await;
        self.engine()?.counters().requests.add(1);
        Ok((permit, self.outdate(key)?))
    }

    /// A change on local disk goes on when its future is dropped, so its guards go with it.
    async fn change_file(
        &self,
        key: &str,
        change: impl FnOnce(&dyn Direct, &str) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (guards, store, key) =
            (self.begin_change(key).await?, self.store.clone(), key.to_owned());
        blocking(move || {
            let _guards = guards;
            change(store.direct().ok_or_else(Error::task_lost)?, &key)
        })
        .await
    }

    /// Stores a stream. It takes no permit, since the stream may need requests of its own.
    pub async fn upload(&self, key: &str, mut request: Upload<'_>) -> Result<()> {
        self.check_writable(key)?;
        let (counters, _outdated) = (self.engine()?.counters(), self.outdate(key)?);
        counters.requests.add(1);
        request.body =
            request.body.inspect_ok(|piece| counters.bytes_written.add(piece.len() as u64)).boxed();
        let upload =
            self.store.upload(key, Upload { body: request.body, size_hint: request.size_hint });
        upload
            .instrument(self.span("upload", key))
            .await
            .map_err(|error| error.at(self.describe(key)))
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.check_writable(key)?;
        let attempt = || async {
            if self.store.direct().is_some() {
                return self.change_file(key, |disk, key| disk.remove(key)).await;
            }
            let _guards = self.begin_change(key).await?;
            self.within(self.policy.timeout, self.store.delete(key)).await.map_err(passing_conflict)
        };
        self.retrying(key, attempt).instrument(self.span("delete", key)).await
    }

    pub async fn delete_all(&self, keys: Vec<String>) -> Result<()> {
        let deletes = futures::stream::iter(keys).map(|key| async move { self.delete(&key).await });
        deletes.buffer_unordered(self.engine()?.max_requests()).try_collect().await
    }

    pub async fn list(&self, folder: &str, request: List) -> Result<Vec<Entry>> {
        let attempt = || async {
            let _permit = self.request_permit().await?;
            let (mut listing, mut entries) = (self.store.list(folder, request.clone()), Vec::new());
            while request.stop_after.is_none_or(|count| entries.len() <= count)
                && let Some(entry) = self.within(self.policy.timeout, listing.try_next()).await?
            {
                entries.push(entry);
            }
            Ok(entries)
        };
        self.retrying(folder, attempt).instrument(self.span("list", folder)).await
    }

    /// `None` if the store has no listings, or gives none to this reader.
    pub async fn if_listable<T>(
        &self,
        listing: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        if !self.store.capabilities().list {
            return Ok(None);
        }
        match listing.await {
            Err(error)
                if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) =>
            {
                Ok(None)
            }
            listing => listing.map(Some),
        }
    }

    /// Every object beneath a folder.
    pub async fn list_all(&self, folder: &str) -> Result<Vec<Entry>> {
        self.list(folder, List { recursive: true, ..List::default() }).await
    }

    /// Waits until one more request may be in flight, and counts it.
    pub(crate) async fn request_permit(&self) -> Result<Option<Permit>> {
        Ok(self.request_permit_in(self.engine()?).await)
    }

    pub(super) async fn request_permit_in(&self, engine: &Engine) -> Option<Permit> {
        if self.is_nested {
            return None;
        }
        let permit = self.budgets_in(engine).request().await;
        engine.counters().requests.add(1);
        Some(permit)
    }

    /// Whether its requests cross a network. Local calls cannot be cancelled, so they never time out.
    pub(super) fn is_remote(&self) -> bool {
        !self.is_nested && self.store.direct().is_none()
    }

    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if !self.is_remote() {
            return work.await;
        }
        tokio::time::timeout(limit, work).await.map_err(|_| silent(limit))?
    }

    pub async fn retrying<T, F>(&self, key: &str, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        // Timers panic without one.
        runtime()?;
        let mut backoff = Backoff::default();
        loop {
            match attempt().await {
                Ok(value) => {
                    self.answered.store(true, Relaxed);
                    return Ok(value);
                }
                Err(error) => self.back_off(&mut backoff, error.at(self.describe(key))).await?,
            }
        }
    }

    /// Pauses before the next attempt, or gives the error back if there is to be none.
    pub(super) async fn back_off(&self, backoff: &mut Backoff, error: Error) -> Result<()> {
        let shortest = if error.is(Mark::KeyRate) { KEY_RATE_PAUSE } else { Duration::ZERO };
        let pause = backoff.next_pause(error, self.policy.retry, self.answered.load(Relaxed))?;
        self.engine()?.counters().retries.add(1);
        tokio::time::sleep(pause.max(shortest)).await;
        Ok(())
    }

    pub(crate) fn span(&self, method: &'static str, key: &str) -> Span {
        debug_span!("request", method, place = %self.describe(key))
    }

    /// Marks `key` as about to change.
    pub(crate) fn outdate(&self, key: &str) -> Result<Outdated> {
        let engine = self.engine()?;
        Ok(Outdated(engine.cache().map(|_| (engine.clone(), self.describe(key)))))
    }
}

fn cannot_write(reason: &str) -> Error {
    Error::new(ErrorKind::ReadOnly, reason).context("cannot write")
}

pub(super) fn silent(limit: Duration) -> Error {
    Error::new(ErrorKind::Unavailable, format_args!("no answer for {limit:.0?}"))
}

/// A request with no condition conflicts only with another in flight, as in S3's 409.
fn passing_conflict(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Conflict => error.with_kind(ErrorKind::Unavailable),
        _ => error,
    }
}

/// Drops a chunk from the cache when its write ends, in whatever way.
pub(crate) struct Outdated(Option<(Engine, String)>);

impl Drop for Outdated {
    fn drop(&mut self) {
        if let Some((engine, url)) = &self.0
            && let Some(cache) = engine.cache()
        {
            cache.forget(url);
        }
    }
}
