//! Fetches an object, or a part of it, into memory.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::Either;
use futures::{StreamExt, TryStreamExt, future, stream};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Instrument;

use super::StoreClient;
use super::client::silent;
use super::hedge::MARGIN;
use crate::engine::{Engine, Permit};
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::store::{BoxStream, ByteRange, Get, Object, ReadAt, Uninit, Version};

/// The most that is reserved on the word of a reply's header.
const TRUSTED: u64 = 32 << 20;

/// A reply with its whole body.
#[derive(Debug)]
pub(crate) struct Fetched {
    pub content: Bytes,
    /// Where `content` starts in the object.
    pub start: u64,
    /// The size of the whole object.
    pub size: u64,
    pub version: Option<Version>,
    pub note: Option<String>,
    _permit: Option<Permit>,
}

impl Fetched {
    /// Bytes from `start` on of something that has `size` bytes and no version.
    pub fn of_range(content: Bytes, start: u64, size: u64, permit: Option<Permit>) -> Fetched {
        Fetched { content, start, size, version: None, note: None, _permit: permit }
    }

    pub fn is_whole(&self) -> bool {
        self.content.len() as u64 == self.size
    }

    /// A version that is exact enough to join several ranges under.
    pub(crate) fn pin(&self) -> Option<Version> {
        self.version.clone().filter(|version| !version.is_weak())
    }
}

impl ReadAt for Fetched {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        let lent = self.lend(offset..offset.saturating_add(buffer.len() as u64));
        Ok(buffer
            .write_copy_of_slice(lent.ok_or_else(|| Error::corrupt("the object ends too soon"))?))
    }

    fn lend(&self, range: Range<u64>) -> Option<&[u8]> {
        let inside = |at: u64| usize::try_from(at.checked_sub(self.start)?).ok();
        self.content.get(inside(range.start)?..inside(range.end)?)
    }
}

impl StoreClient {
    /// Fetches at most `limit` bytes. `None` is an absent object.
    pub async fn get(&self, key: &str, request: Get, limit: u64) -> Result<Option<Fetched>> {
        self.retrying(key, || self.get_once(key, &request, limit, None)).await
    }

    /// Fetches within the engine's budget for bytes in flight. The caller must make no other request
    /// while it holds the reply.
    pub(crate) async fn get_in_budget(
        &self,
        engine: &Engine,
        key: &str,
        request: Get,
        limit: u64,
    ) -> Result<Option<Fetched>> {
        if !self.is_nested {
            return self.retrying(key, || self.get_once(key, &request, limit, Some(engine))).await;
        }
        // A nested store has fetched the body by the time it answers, so the permit must come first.
        let range = request.range.within(limit);
        let permit = self.budgets_in(engine).buffer(range.end - range.start).await;
        Ok(self
            .get(key, request, limit)
            .await?
            .map(|fetched| Fetched { _permit: Some(permit), ..fetched }))
    }

    /// Fetches with a buffer permit of `bytes`, which is not held during the pause before a retry.
    pub async fn get_with_buffer(
        &self,
        key: &str,
        request: Get,
        limit: u64,
        bytes: u64,
    ) -> Result<(Option<Fetched>, Permit)> {
        let attempt = || async {
            let permit = self.budgets()?.buffer(bytes).await;
            Ok((self.get_once(key, &request, limit, None).await?, permit))
        };
        self.retrying(key, attempt).await
    }

    /// Fetches a range. A store may send the whole object instead, which can be of any size, and is
    /// streamed to `receive` as part of the attempt.
    pub async fn get_range<T, F: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        key: &str,
        request: Get,
        receive: impl Fn(Object) -> F,
    ) -> Result<Option<Either<Fetched, T>>> {
        let attempt = || async {
            let _permit = self.request_permit().await?;
            let Some(object) = self.open(key, &request).await? else { return Ok(None) };
            Ok(Some(match object.range {
                Some(_) => Either::Left(self.collect(object, &request, u64::MAX, None).await?),
                None => Either::Right(
                    receive(Object { body: self.watch(object.body), ..object }).await?,
                ),
            }))
        };
        self.retrying(key, attempt).instrument(self.span("get", key)).await
    }

    /// Passes on a body and counts it, and fails if it stalls.
    fn watch(self: &Arc<Self>, body: BoxStream<'static, Bytes>) -> BoxStream<'static, Bytes> {
        let next = |(client, mut body): (Arc<StoreClient>, BoxStream<'static, Bytes>)| async move {
            let piece = client.within(client.policy.timeout, body.try_next()).await?;
            let len = piece.as_ref().map_or(0, Bytes::len);
            client.engine()?.counters().bytes_read.add(len as u64);
            Ok(piece.map(|piece| (piece, (client, body))))
        };
        stream::try_unfold((self.clone(), body), next).boxed()
    }

    /// Whether there is an object at `key`.
    pub async fn exists(&self, key: &str) -> Result<bool> {
        Ok(self.size(key).await?.is_some())
    }

    /// The size of the object at `key`, or 0 if the store does not tell it.
    pub async fn size(&self, key: &str) -> Result<Option<u64>> {
        let request = Get { range: ByteRange::Bounded(0..1), ..Get::default() };
        let attempt = || async {
            let _permit = self.request_permit().await?;
            Ok(self.open(key, &request).await?.map(|object| object.size.unwrap_or(0)))
        };
        self.retrying(key, attempt).instrument(self.span("get", key)).await
    }

    pub(super) async fn get_once(
        &self,
        key: &str,
        request: &Get,
        limit: u64,
        budget: Option<&Engine>,
    ) -> Result<Option<Fetched>> {
        let engine = self.engine_or(budget)?;
        let _permit = self.request_permit_in(engine).await;
        let fetch = async {
            match self.open(key, request).await? {
                Some(object) => self.collect(object, request, limit, budget).await.map(Some),
                None => Ok(None),
            }
        };
        fetch.instrument(self.span("get", key)).await
    }

    /// Looking the engine up takes a system call, which small chunks would feel.
    fn engine_or<'a>(&'a self, known: Option<&'a Engine>) -> Result<&'a Engine> {
        known.map_or_else(|| self.engine(), Ok)
    }

    /// Waits for the head of a reply. The caller has a permit.
    async fn open(&self, key: &str, request: &Get) -> Result<Option<Object>> {
        let started = Instant::now();
        // Most replies come within the first pause, and so cost a single timer.
        let watch = async {
            sleep_until(started + MARGIN.min(self.policy.timeout)).await;
            let hedge = Box::pin(self.hedge(key, request, started));
            let left = self.policy.timeout.saturating_sub(started.elapsed());
            timeout(left, hedge).await.map_err(|_| silent(self.policy.timeout))?
        };
        let reply = tokio::select! {
            biased;
            reply = self.store.get(key, request.clone()) => reply,
            reply = watch, if self.is_remote() => reply,
        };
        match reply {
            Ok(_) => self.hedger.record(started.elapsed()),
            Err(error) if error.is(Mark::Forbidden) && self.policy.forbidden_as_absent => {
                return Ok(None);
            }
            Err(_) => {}
        }
        reply
    }

    /// Asks again each time the request is overdue, twice at most. Only a success ends it.
    async fn hedge(&self, key: &str, request: &Get, started: Instant) -> Result<Option<Object>> {
        let again = || async {
            let _permit = self.request_permit().await?;
            self.engine()?.counters().hedges.add(1);
            match self.store.get(key, request.clone()).await {
                Err(_) => future::pending().await,
                reply => reply,
            }
        };
        if !self.policy.hedge {
            return future::pending().await;
        }
        self.hedger.overdue(started).await;
        tokio::select! {
            biased;
            reply = again() => reply,
            reply = async { self.hedger.overdue(Instant::now()).await; again().await } => reply,
        }
    }

    async fn collect(
        &self,
        object: Object,
        request: &Get,
        limit: u64,
        budget: Option<&Engine>,
    ) -> Result<Fetched> {
        let Object { mut body, range, size, version, note } = object;
        if range.is_some() && range != size.map(|size| request.range.within(size)) {
            let problem = format!(
                "asked for {:?}, but the store sent {range:?} of {size:?} bytes",
                request.range
            );
            return Err(Error::new(ErrorKind::Io, problem));
        }
        let announced = range.as_ref().map(|range| range.end - range.start).or(size);
        if announced.is_some_and(|len| len > limit) {
            return Err(Error::oversized(limit));
        }
        let engine = self.engine_or(budget)?;
        let permit = if budget.is_some() {
            Some(self.budgets_in(engine).body(announced.unwrap_or(limit)).await)
        } else {
            None
        };
        let (mut first, mut joined, mut len) = (Bytes::new(), Vec::new(), 0);
        let receive = async {
            while let Some(piece) = self.within(self.policy.timeout, body.try_next()).await? {
                len += piece.len() as u64;
                if len > limit {
                    return Err(Error::oversized(limit));
                }
                if len == piece.len() as u64 && announced == Some(len) {
                    first = piece;
                    continue;
                }
                let expected = announced.unwrap_or(0).min(TRUSTED).max(len) as usize;
                joined.try_reserve(expected - joined.len()).map_err(Error::too_large)?;
                joined.extend_from_slice(&piece);
            }
            Ok(())
        };
        engine.0.limits.receiving.time(receive).await?;
        if !self.is_nested {
            engine.counters().bytes_read.add(len);
        }
        if let Some(announced) = announced.filter(|&announced| announced != len) {
            let problem = format!("the body has {len} bytes, but {announced} were announced");
            return Err(Error::new(ErrorKind::Unavailable, problem));
        }
        let content = if joined.is_empty() { first } else { joined.into() };
        let (start, size) = (range.map_or(0, |range| range.start), size.unwrap_or(len));
        Ok(Fetched { content, start, size, version, note, _permit: permit })
    }
}
