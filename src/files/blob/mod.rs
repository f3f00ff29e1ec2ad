//! One version of one file, read by range wherever it lies.
//!
//! The parsers are async, for remote files. For a local file the same futures block in place of
//! waiting, so that one copy of each parser serves both. [`run`] keeps that
//! blocking off the runtime's threads.

mod download;
mod local;
mod mapped;
mod range;
mod remote;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use self::local::Local;
pub(super) use self::range::slice;
use self::range::{HEAD_LEN, read_range};
use self::remote::Remote;
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::location::MappedPath;
use crate::store::{ReadAt, Uninit, Version, blocking};

pub(super) struct Blob {
    url: String,
    id: u64,
    size: u64,
    head: Bytes,
    head_hash: u64,
    backing: Backing,
}

enum Backing {
    Memory(Bytes),
    Local(Local),
    Remote(Remote),
}

impl Blob {
    /// Blocks if the store has a direct path.
    pub(super) async fn open(client: &Arc<StoreClient>, key: &str) -> Result<Option<Arc<Blob>>> {
        let url = client.describe(key);
        let opened = match client.store.direct() {
            // Only local disk has a direct path, and it describes a key by its file's path.
            Some(disk) => Local::open(disk, key, url.as_ref())?
                .map(|file| (file.size(), file.head.clone(), Backing::Local(file))),
            None => (Remote::open(client, key).await?)
                .map(|(file, size, head)| (size, head, Backing::Remote(file))),
        };
        Ok(opened.map(|(size, head, backing)| Blob::new(url, size, head, backing)))
    }

    pub(super) fn map(path: &MappedPath) -> Result<Arc<Blob>> {
        Ok(Blob::from_memory(path.to_string(), mapped::map(path)?))
    }

    pub(super) fn from_memory(url: String, content: Bytes) -> Arc<Blob> {
        let size = content.len() as u64;
        let head = content.slice(..size.min(HEAD_LEN) as usize);
        Blob::new(url, size, head, Backing::Memory(content))
    }

    fn new(url: String, size: u64, head: Bytes, backing: Backing) -> Arc<Blob> {
        let (id, head_hash) = (fastrand::u64(..), xxhash_rust::xxh3::xxh3_64(&head));
        Arc::new(Blob { url, id, size, head, head_hash, backing })
    }

    /// New for each opening, so that nothing cached from another one matches.
    pub(super) fn id(&self) -> u64 {
        self.id
    }

    /// Equal for openings of the same content, as far as the store lets that be told.
    pub(super) fn version(&self) -> Version {
        let pin = match &self.backing {
            Backing::Memory(_) => "",
            Backing::Local(local) => &local.content_stamp,
            Backing::Remote(remote) => remote.version.as_ref().map_or("", Version::as_str),
        };
        Version::new(format!("{} {:016x} {pin}", self.size, self.head_hash))
    }

    /// Whether it is known without a request that reads would still succeed. It may block.
    pub(super) fn is_unchanged(&self) -> bool {
        match &self.backing {
            Backing::Memory(_) => true,
            Backing::Local(local) => local.check().is_ok(),
            Backing::Remote(_) => false,
        }
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    /// The first bytes.
    pub(super) fn head(&self) -> &Bytes {
        &self.head
    }

    /// Whether reads need no runtime.
    pub(super) fn is_local(&self) -> bool {
        !matches!(self.backing, Backing::Remote(_))
    }

    /// Whether reads block, and so need [`run`].
    pub(super) fn blocks(&self) -> bool {
        matches!(self.backing, Backing::Local(_))
    }

    pub(super) fn in_memory(&self) -> Option<&Bytes> {
        match &self.backing {
            Backing::Memory(content) => Some(content),
            _ => None,
        }
    }

    /// Reads a range, and fails if the file has changed.
    pub(super) async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(&range)?;
        let read = match &self.backing {
            _ if range.is_empty() => Ok(Bytes::new()),
            Backing::Memory(content) => Ok(slice(content, range)),
            Backing::Local(local) => read_range(local, range),
            Backing::Remote(remote) => remote.read(range, self.size).await,
        };
        read.map_err(|error| error.at(&self.url))
    }

    /// Like `read`, but takes what it can from the head, so it may not notice a change.
    pub(super) async fn read_header(&self, range: Range<u64>) -> Result<Bytes> {
        let known = self.head.len() as u64;
        if range.start <= range.end && range.end <= known {
            Ok(slice(&self.head, range))
        } else if range.start < known {
            let rest = self.read(known..range.end).await?;
            Ok([&self.head[range.start as usize..], &rest].concat().into())
        } else {
            self.read(range).await
        }
    }

    /// Fills `buffer` from a local blob.
    pub(super) fn read_uninit<'a>(
        &self,
        offset: u64,
        buffer: &'a mut Uninit,
    ) -> Result<&'a mut [u8]> {
        let read = match &self.backing {
            Backing::Memory(content) => content.read_uninit(offset, buffer),
            Backing::Local(local) => local.read_uninit(offset, buffer),
            Backing::Remote(_) => Err(Error::unsupported("a remote file has no direct path")),
        };
        read.map_err(|error| error.at(&self.url))
    }

    /// Does lengthy work on a thread that may block.
    pub(super) async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.is_local() { work() } else { blocking(work).await }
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
pub(super) async fn run<T: Send + 'static>(
    blocks: bool,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    if blocks { blocking(move || pollster::block_on(work)).await } else { work.await }
}

/// A member of a file, as messages name it. The empty name is the file's own.
pub(super) fn describe(url: &str, member: &str) -> String {
    if member.is_empty() { url.to_owned() } else { format!("{url} ({member})") }
}
