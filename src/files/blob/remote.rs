//! A file behind `Store::get`: read by range, or downloaded once if its host cannot do that.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{HEAD_LEN, cut, read_range, replaced};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{
    BoxStream, ByteRange, Get, Object, ReadAt, Store, Uninit, Version, blocking, write_zeros,
};

/// A download longer than this goes to a temporary file, in steps of this size.
const MAX_DOWNLOAD_IN_MEMORY: usize = 16 << 20;

pub(super) struct Remote {
    store: Arc<dyn Store>,
    key: String,
    version: Option<Version>,
    /// The whole file, once the host has answered a request for a part with all of it.
    download: OnceCell<Download>,
}

impl Remote {
    /// Gives the file, its size and its first bytes.
    pub(super) async fn open(
        store: &Arc<dyn Store>,
        key: &str,
    ) -> Result<Option<(Remote, u64, Bytes)>> {
        let request = Get { range: ByteRange::Bounded(0..HEAD_LEN), ..Get::default() };
        let Some(object) = store.get(key, request).await? else { return Ok(None) };
        let version = object.version.clone();
        let (size, head, download) = match (&object.range, object.size) {
            (Some(_), Some(size)) => (size, receive(object, 0..size.min(HEAD_LEN)).await?, None),
            (Some(_), None) => return Err(misreply("a part of the file, but not its size")),
            (None, _) => {
                let download = Download::receive(object.body, object.size).await?;
                let size = download.size();
                (size, download.read(0..size.min(HEAD_LEN)).await?, Some(download))
            }
        };
        let download = OnceCell::new_with(download);
        let remote = Remote { store: store.clone(), key: key.to_owned(), version, download };
        Ok(Some((remote, size, head)))
    }

    pub(super) async fn read(&self, range: Range<u64>, size: u64) -> Result<Bytes> {
        if let Some(download) = self.download.get() {
            return download.read(range).await;
        }
        let part = ByteRange::Bounded(range.clone());
        let request = Get { range: part, version: self.version.clone(), ..Get::default() };
        let object = match self.store.get(&self.key, request).await {
            Err(error) if error.kind() == ErrorKind::Conflict => None,
            reply => reply?,
        };
        // A host may ignore the condition, and without a version only the size can tell.
        let object = object
            .filter(|object| object.size.is_none_or(|now| now == size))
            .filter(|object| self.version.is_none() || object.version == self.version)
            .ok_or_else(replaced)?;
        if object.range.is_some() {
            return receive(object, range).await;
        }
        let download = self.download.get_or_try_init(|| Download::receive(object.body, Some(size)));
        download.await?.read(range).await
    }
}

/// The body of a reply that must hold exactly `range`.
async fn receive(mut object: Object, range: Range<u64>) -> Result<Bytes> {
    let len = range.end - range.start;
    let (mut pieces, mut received) = (Vec::new(), 0);
    while received <= len
        && let Some(piece) = object.body.try_next().await?
    {
        received += piece.len() as u64;
        pieces.push(piece);
    }
    if received != len || object.range.as_ref() != Some(&range) {
        return Err(misreply(format_args!("other bytes than {range:?}, which were asked for")));
    }
    Ok(match &pieces[..] {
        [only] => only.clone(),
        pieces => pieces.concat().into(),
    })
}

fn misreply(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format_args!("the store sent {what}"))
}

enum Download {
    Memory(Bytes),
    Disk(Arc<TemporaryFile>),
}

impl Download {
    async fn receive(mut body: BoxStream<'static, Bytes>, size: Option<u64>) -> Result<Download> {
        let (mut pending, mut file) = (BytesMut::new(), None);
        let Some(first) = body.try_next().await? else {
            return Download::Memory(Bytes::new()).of_size(size);
        };
        // A store in memory hands over its own bytes, which need no copy however many they are.
        if size == Some(first.len() as u64) {
            return Ok(Download::Memory(first));
        }
        pending.extend_from_slice(&first);
        while let Some(piece) = body.try_next().await? {
            pending.extend_from_slice(&piece);
            if pending.len() > MAX_DOWNLOAD_IN_MEMORY {
                file = Some(TemporaryFile::append(file, pending.split().freeze()).await?);
            }
        }
        let download = match file {
            None => Download::Memory(pending.freeze()),
            file => Download::Disk(Arc::new(TemporaryFile::append(file, pending.freeze()).await?)),
        };
        download.of_size(size)
    }

    fn of_size(self, expected: Option<u64>) -> Result<Download> {
        match expected {
            Some(size) if size != self.size() => {
                Err(misreply(format_args!("{} bytes of a file of {size}", self.size())))
            }
            _ => Ok(self),
        }
    }

    fn size(&self) -> u64 {
        match self {
            Download::Memory(content) => content.len() as u64,
            Download::Disk(file) => file.size,
        }
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match self {
            Download::Memory(content) => Ok(cut(content, range)),
            Download::Disk(file) => {
                let file = file.clone();
                blocking(move || read_range(&*file, range)).await
            }
        }
    }
}

/// A file without a name, which goes when it is dropped or the process dies.
struct TemporaryFile {
    file: Mutex<File>,
    size: u64,
}

impl TemporaryFile {
    async fn append(to: Option<TemporaryFile>, bytes: Bytes) -> Result<TemporaryFile> {
        let write = move || {
            let (mut file, size) = match to {
                Some(to) => (to.file.into_inner(), to.size),
                None => (tempfile::tempfile()?, 0),
            };
            file.write_all(&bytes)?;
            Ok(TemporaryFile { file: Mutex::new(file), size: size + bytes.len() as u64 })
        };
        let doing = "keep a temporary copy of the file, whose host ignores Range";
        blocking(move || write().map_err(|cause| Error::io(doing, &cause))).await
    }
}

impl ReadAt for TemporaryFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        let (mut file, buffer) = (self.file.lock(), write_zeros(buffer));
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer));
        read.map(|()| buffer)
            .map_err(|cause| Error::io("read the temporary copy of the file", &cause))
    }
}
