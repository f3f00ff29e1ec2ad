//! Writes a zip of stored members, front to back.

use std::mem::take;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use rawzip::path::ZipFilePath;

use super::entry::MAX_WRITE_BYTES;
use super::sink::Sink;
use super::zip::{self, CRC_OFFSET, Header};
use crate::chunks::Spool;
use crate::error::{Error, ErrorKind, Result};
use crate::store::{BoxStream, blocking, check_key};

pub(super) struct Archive<'a> {
    sink: &'a mut Sink,
    /// Gathers small writes.
    unsent: Vec<u8>,
    sent: u64,
    directory: Vec<u8>,
    count: u64,
}

impl Archive<'_> {
    pub(super) fn new(sink: &mut Sink) -> Archive<'_> {
        Archive { sink, unsent: Vec::new(), sent: 0, directory: Vec::new(), count: 0 }
    }

    /// Adds a member whose content is at hand. Its name has passed [`check_name`].
    pub(super) async fn add(&mut self, name: &str, parts: &[Bytes]) -> Result<()> {
        let mut header = self.header(name, parts.iter().map(|part| part.len() as u64).sum())?;
        let slices = || parts.iter().flat_map(|part| part.chunks(MAX_WRITE_BYTES as usize));
        for slice in slices().collect::<Vec<_>>() {
            header.crc = zlib_rs::crc32::crc32(header.crc, slice);
            if slice.len() as u64 == MAX_WRITE_BYTES {
                tokio::task::yield_now().await;
            }
        }
        header.write_local(&mut self.unsent);
        for slice in slices().collect::<Vec<_>>() {
            self.write(slice).await?;
        }
        self.list(&header);
        Ok(())
    }

    /// Adds a member of `len` bytes that are yet to come, though its header needs their CRC-32.
    pub(super) async fn add_stream(
        &mut self,
        name: &str,
        len: u64,
        mut content: BoxStream<'_, Bytes>,
    ) -> Result<()> {
        if len <= MAX_WRITE_BYTES {
            return self.add(name, &content.try_collect::<Vec<_>>().await?).await;
        }
        let mut header = self.header(name, len)?;
        // A file's header can be mended afterwards. An upload's must wait, and the content with it.
        let spool = matches!(self.sink, Sink::Upload(_)).then(|| Arc::new(Spool::default()));
        if spool.is_none() {
            header.write_local(&mut self.unsent);
        }
        let mut received = 0;
        while let Some(bytes) = content.try_next().await? {
            header.crc = zlib_rs::crc32::crc32(header.crc, &bytes);
            received += bytes.len() as u64;
            match spool.clone() {
                Some(spool) => blocking(move || spool.append(&bytes).map(drop)).await?,
                None => self.write(&bytes).await?,
            }
        }
        if received != len {
            return Err(Error::new(ErrorKind::Conflict, "an array changed during its export"));
        }
        if let Some(spool) = spool {
            header.write_local(&mut self.unsent);
            let mut content = spool.into_stream();
            while let Some(bytes) = content.try_next().await? {
                self.write(&bytes).await?;
            }
        }
        self.flush().await?;
        if let Sink::File(file) = self.sink {
            let (at, crc) = (header.offset + CRC_OFFSET, header.crc.to_le_bytes());
            file.change(0, move |file| file.write_at(at, &crc)).await?;
        }
        self.list(&header);
        Ok(())
    }

    pub(super) async fn finish(mut self) -> Result<()> {
        let (offset, mut directory) = (self.position(), take(&mut self.directory));
        zip::write_end(self.count, offset, directory.len() as u64, &mut directory);
        self.write(&directory).await?;
        self.flush().await
    }

    fn position(&self) -> u64 {
        self.sent + self.unsent.len() as u64
    }

    fn header(&self, name: &str, len: u64) -> Result<Header> {
        if u16::try_from(name.len()).is_err() {
            return Err(Error::invalid(format_args!("{name:?} is too long a name for a zip")));
        }
        Ok(Header { name: name.to_owned(), offset: self.position(), len, crc: 0 })
    }

    fn list(&mut self, header: &Header) {
        header.write_central(&mut self.directory);
        self.count += 1;
    }

    async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        for slice in bytes.chunks(MAX_WRITE_BYTES as usize) {
            self.unsent.extend_from_slice(slice);
            if self.unsent.len() as u64 >= MAX_WRITE_BYTES {
                self.flush().await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        self.sent = self.position();
        self.sink.send(take(&mut self.unsent).into()).await
    }
}

/// Refuses a name that a zip cannot hold as it is, or that would unpack outside its folder.
pub(super) fn check_name(name: &str) -> Result<()> {
    let kept = name.is_ascii() || ZipFilePath::from_str(name).as_str() == name;
    let has_drive = name.as_bytes().get(1) == Some(&b':');
    if !kept || has_drive || name.contains('\\') || check_key(name).is_err() {
        return Err(Error::invalid(format_args!(
            "{name:?} is no safe name for a member of a zip; safetensors takes any name"
        )));
    }
    Ok(())
}
