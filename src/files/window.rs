//! A byte range of a blob, which is read by offsets of its own.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::blob::{Blob, describe, run};
use super::crc::CrcCheck;
use crate::chunks::FileRange;
use crate::error::{Error, Result};
use crate::store::{BoxFuture, BoxStream, ReadAt, Uninit};

/// A long range is fetched in parts of this size, several at once.
pub(super) const RANGE_BYTES: u64 = 8 << 20;
const RANGES_AT_ONCE: usize = 4;

#[derive(Clone)]
pub(super) struct Window {
    blob: Arc<Blob>,
    range: Range<u64>,
    /// The check of the zip member that holds the range.
    crc: Option<Arc<CrcCheck>>,
    /// The array that it is the chunk of.
    name: Option<Arc<str>>,
}

impl Window {
    pub(super) fn whole(blob: &Arc<Blob>) -> Window {
        Window { blob: blob.clone(), range: 0..blob.size(), crc: None, name: None }
    }

    pub(super) fn blob(&self) -> &Arc<Blob> {
        &self.blob
    }

    pub(super) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// `len` bytes of this window from `offset`, which are called `what` if they are not all there.
    pub(super) fn part(&self, offset: u64, len: u64, what: &str) -> Result<Window> {
        check_length(what, len, self.len().saturating_sub(offset))?;
        let start = self.range.start + offset.min(self.len());
        Ok(Window { range: start..start + len, ..self.clone() })
    }

    /// Has the window checked against `crc` as soon as all of it has been read.
    pub(super) fn checked(self, name: Arc<str>, crc: u32) -> Window {
        Window { crc: Some(Arc::new(CrcCheck::new(name, self.range.clone(), crc))), ..self }
    }

    pub(super) fn named(self, name: &str) -> Window {
        Window { name: Some(name.into()), ..self }
    }

    /// Counts `bytes`, which came from `offset` by another way, as read.
    pub(super) fn count(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let Some(crc) = &self.crc else { return Ok(()) };
        crc.add(self.range.start + offset, bytes).map_err(|error| error.at(self.blob.url()))
    }

    /// Up to `len` leading bytes, for a parser. They do not count as read.
    pub(super) async fn prefix(&self, len: u64) -> Result<Bytes> {
        self.blob.read_header(self.range.start..self.range.start + len.min(self.len())).await
    }

    pub(super) async fn read(&self) -> Result<Bytes> {
        let bytes = self.blob.read(self.range.clone()).await?;
        self.count(0, &bytes)?;
        Ok(bytes)
    }

    /// Splits the window into parts that are fit to be read at once. There is at least one.
    pub(super) fn split(self) -> impl Iterator<Item = Window> + Send + 'static {
        let step = if self.blob.in_memory().is_some() { self.len().max(1) } else { RANGE_BYTES };
        (0..self.len().div_ceil(step).max(1)).map(move |index| {
            let start = self.range.start + index * step;
            Window { range: start..self.range.end.min(start.saturating_add(step)), ..self.clone() }
        })
    }

    pub(super) fn into_stream(self) -> BoxStream<'static, Bytes> {
        let blocks = self.blob.blocks();
        let reads = self.split().map(move |part| run(blocks, async move { part.read().await }));
        stream::iter(reads).buffered(RANGES_AT_ONCE).boxed()
    }
}

impl ReadAt for Window {
    fn size(&self) -> u64 {
        self.len()
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        check_length("the read", buffer.len() as u64, self.len().saturating_sub(offset))?;
        let read = self.blob.read_uninit(self.range.start + offset.min(self.len()), buffer)?;
        self.count(offset, read).map(|()| read)
    }

    fn lend(&self, range: Range<u64>) -> Option<&[u8]> {
        let content =
            self.blob.in_memory()?.get(self.range.start as usize..self.range.end as usize)?;
        let lent =
            content.get(usize::try_from(range.start).ok()?..usize::try_from(range.end).ok()?)?;
        // The caller falls back on `read_at`, which can report the damage.
        self.count(range.start, lent).ok().map(|()| lent)
    }
}

impl FileRange for Window {
    fn url(&self) -> String {
        describe(self.blob.url(), self.name.as_deref().unwrap_or_default())
    }

    fn origin(&self) -> u64 {
        self.blob.id()
    }

    fn is_local(&self) -> bool {
        self.blob.is_local()
    }

    fn is_mapped(&self) -> bool {
        self.blob.in_memory().is_some()
    }

    fn fetch(&self, range: Range<u64>) -> BoxFuture<'_, Bytes> {
        Box::pin(async move {
            let part = self.part(range.start, range.end - range.start, "the read")?;
            let parts: Vec<Bytes> = part.into_stream().try_collect().await?;
            Ok(match &parts[..] {
                [only] => only.clone(),
                parts => parts.concat().into(),
            })
        })
    }
}

pub(super) fn check_length(what: &str, needed: u64, present: u64) -> Result<()> {
    if needed > present {
        return Err(Error::corrupt(format_args!(
            "truncated: {what} needs {needed} bytes, but only {present} are there"
        )));
    }
    Ok(())
}
