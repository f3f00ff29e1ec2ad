//! One version of one file, read by range wherever it lies.
//!
//! The parsers are async, for remote files. For a file at hand the same futures block in place of
//! waiting, so that one copy of each parser serves `get` and the direct path. [`drive`] keeps that
//! blocking off the runtime's threads.

mod local;
mod remote;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use self::local::Local;
use self::remote::Remote;
use crate::error::{Error, ErrorKind, Result};
use crate::store::{ReadAt, Store, Uninit, blocking};

/// What the first request asks for: most headers fit, and it costs little more than a byte does.
const HEAD_LEN: u64 = 32 << 10;

pub(super) struct Blob {
    place: String,
    size: u64,
    head: Bytes,
    source: Source,
}

enum Source {
    Memory(Bytes),
    Local(Local),
    Remote(Remote),
}

impl Blob {
    /// Blocks if the store has a direct path.
    pub(super) async fn open(store: &Arc<dyn Store>, key: &str) -> Result<Option<Arc<Blob>>> {
        let place = store.describe(key);
        let opened = match store.direct() {
            // Only local disk has a direct path, and it describes a key by its file's path.
            Some(disk) => Local::open(disk, key, place.as_ref())?
                .map(|file| {
                    let head = read_range(&file, 0..file.size().min(HEAD_LEN))?;
                    Ok::<_, Error>((file.size(), head, Source::Local(file)))
                })
                .transpose()?,
            None => (Remote::open(store, key).await?)
                .map(|(file, size, head)| (size, head, Source::Remote(file))),
        };
        Ok(opened.map(|(size, head, source)| Arc::new(Blob { place, size, head, source })))
    }

    pub(super) fn from_memory(place: String, content: Bytes) -> Arc<Blob> {
        let size = content.len() as u64;
        let head = content.slice(..size.min(HEAD_LEN) as usize);
        Arc::new(Blob { place, size, head, source: Source::Memory(content) })
    }

    pub(super) fn url(&self) -> &str {
        &self.place
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    /// The first bytes.
    pub(super) fn head(&self) -> &Bytes {
        &self.head
    }

    /// Whether reads need no runtime.
    pub(super) fn is_at_hand(&self) -> bool {
        !matches!(self.source, Source::Remote(_))
    }

    /// Whether reads block, and so need [`drive`].
    pub(super) fn blocks(&self) -> bool {
        matches!(self.source, Source::Local(_))
    }

    pub(super) fn in_memory(&self) -> Option<&Bytes> {
        match &self.source {
            Source::Memory(content) => Some(content),
            _ => None,
        }
    }

    /// Reads a range, and fails if the file has changed.
    pub(super) async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(&range)?;
        let read = match &self.source {
            _ if range.is_empty() => Ok(Bytes::new()),
            Source::Memory(content) => Ok(cut(content, range)),
            Source::Local(local) => read_range(local, range),
            Source::Remote(remote) => remote.read(range, self.size).await,
        };
        read.map_err(|error| error.at(&self.place))
    }

    /// Like `read`, but takes what it can from the head, so it may not notice a change.
    pub(super) async fn read_header(&self, range: Range<u64>) -> Result<Bytes> {
        let known = self.head.len() as u64;
        if range.start <= range.end && range.end <= known {
            Ok(cut(&self.head, range))
        } else if range.start < known {
            let rest = self.read(known..range.end).await?;
            Ok([&self.head[range.start as usize..], &rest].concat().into())
        } else {
            self.read(range).await
        }
    }

    /// Fills `buffer` from a blob that is at hand.
    pub(super) fn read_uninit<'a>(
        &self,
        offset: u64,
        buffer: &'a mut Uninit,
    ) -> Result<&'a mut [u8]> {
        let read = match &self.source {
            Source::Memory(content) => content.read_uninit(offset, buffer),
            Source::Local(local) => local.read_uninit(offset, buffer),
            Source::Remote(_) => Err(Error::unsupported("a remote file has no direct path")),
        };
        read.map_err(|error| error.at(&self.place))
    }

    /// Does lengthy work on a thread that may block.
    pub(super) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.is_at_hand() { work() } else { blocking(work).await }
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start > range.end || range.end > self.size {
            let size = self.size;
            return Err(Error::corrupt(format_args!(
                "truncated: bytes {range:?} are needed, but the file has {size}"
            )));
        }
        Ok(())
    }
}

/// Awaits `work`, on a thread of its own if it `blocks`.
pub(super) async fn drive<T: Send + 'static>(
    blocks: bool,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    if blocks { blocking(move || pollster::block_on(work)).await } else { work.await }
}

/// A range that is known to lie within `content`.
pub(super) fn cut(content: &Bytes, range: Range<u64>) -> Bytes {
    content.slice(range.start as usize..range.end as usize)
}

fn read_range(file: &dyn ReadAt, range: Range<u64>) -> Result<Bytes> {
    let mut buffer = Vec::new();
    let len = usize::try_from(range.end - range.start).unwrap_or(usize::MAX);
    buffer.try_reserve_exact(len).map_err(Error::too_large)?;
    buffer.resize(len, 0);
    file.read_at(range.start, &mut buffer)?;
    Ok(buffer.into())
}

fn replaced() -> Error {
    let message = "the file was replaced, changed or removed since it was opened; open it again";
    Error::new(ErrorKind::Conflict, message)
}
