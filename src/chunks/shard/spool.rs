//! Bytes that wait in memory, or in a temporary file once they are many.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tempfile::{SpooledData, SpooledTempFile};

use super::open::copy_of;
use crate::chunks::section::Section;
use crate::error::{Error, Result};
use crate::store::{BoxStream, ReadAt, Uninit, blocking, write_zeros};

/// More than this goes to a file.
pub(super) const MAX_BYTES_IN_MEMORY: u64 = 32 << 20;
/// The size of the pieces of a stream.
const PIECE_BYTES: u64 = 1 << 20;

/// Its calls block.
pub(crate) struct Spool(Mutex<(SpooledTempFile, u64)>);

impl Default for Spool {
    fn default() -> Spool {
        Spool(Mutex::new((tempfile::spooled_tempfile(MAX_BYTES_IN_MEMORY as usize), 0)))
    }
}

impl Spool {
    /// Gives the offset that the bytes got.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let (file, size) = &mut *self.0.lock();
        let offset = *size;
        write_at(file, offset, bytes)?;
        *size += bytes.len() as u64;
        Ok(offset)
    }

    pub fn overwrite(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        write_at(&mut self.0.lock().0, offset, bytes)
    }

    pub async fn into_bytes(self) -> Result<Bytes> {
        let (file, size) = self.0.into_inner();
        match file.into_inner() {
            SpooledData::InMemory(bytes) => Ok(bytes.into_inner().into()),
            SpooledData::OnDisk(mut file) => {
                let mut bytes = Vec::new();
                bytes.try_reserve_exact(size as usize).map_err(Error::too_large)?;
                blocking(move || {
                    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map_err(failed)?;
                    Ok(bytes.into())
                })
                .await
            }
        }
    }

    pub async fn read(self: Arc<Self>, range: Range<u64>) -> Result<Bytes> {
        blocking(move || copy_of(&Section { whole: &*self, range }).map(Bytes::from)).await
    }

    pub fn into_stream(self: Arc<Self>) -> BoxStream<'static, Bytes> {
        let size = self.size();
        let read = move |start: u64| self.clone().read(start..size.min(start + PIECE_BYTES));
        stream::iter((0..size).step_by(PIECE_BYTES as usize)).then(read).boxed()
    }
}

fn write_at(file: &mut SpooledTempFile, offset: u64, bytes: &[u8]) -> Result<()> {
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes)).map_err(failed)
}

fn failed(cause: io::Error) -> Error {
    Error::io("keep a large shard or zip member in a temporary file", &cause)
        .advise("set TMPDIR to a folder with room for it")
}

impl ReadAt for Spool {
    fn size(&self) -> u64 {
        self.0.lock().1
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        let (buffer, file) = (write_zeros(buffer), &mut self.0.lock().0);
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer)).map_err(failed)?;
        Ok(buffer)
    }
}
