//! The copy of a file whose host ignores `Range`.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::range::{read_range, slice};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{BoxStream, ReadAt, Uninit, blocking, write_zeros};

/// A download longer than this goes to a temporary file, in steps of this size.
const MAX_DOWNLOAD_IN_MEMORY: usize = 16 << 20;

pub(super) enum Download {
    Memory(Bytes),
    Disk(Arc<TemporaryFile>),
}

impl Download {
    pub async fn receive(
        mut body: BoxStream<'static, Bytes>,
        size: Option<u64>,
    ) -> Result<Download> {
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
                let problem = format!("the store sent {} bytes of a file of {size}", self.size());
                Err(Error::new(ErrorKind::Unavailable, problem))
            }
            _ => Ok(self),
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Download::Memory(content) => content.len() as u64,
            Download::Disk(file) => file.size,
        }
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match self {
            Download::Memory(content) => Ok(slice(content, range)),
            Download::Disk(file) => {
                let file = file.clone();
                blocking(move || read_range(&*file, range)).await
            }
        }
    }
}

/// A file without a name, which goes when it is dropped or the process dies.
pub(super) struct TemporaryFile {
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
