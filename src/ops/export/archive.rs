//! Writes a zip of stored members, front to back.

use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use rawzip::path::{EntryPath, ZipFilePath};
use rawzip::time::UtcDateTime;
use rawzip::{DataDescriptorOutput, ZipArchiveWriter, ZipEntryWriter};

use super::entry::MAX_WRITE_BYTES;
use super::sink::Sink;
use crate::error::{Error, ErrorKind, Result};
use crate::store::check_key;

/// 1980, the earliest date of a member. A fixed one makes equal values give equal files.
const ZIP_EPOCH: i64 = 315_532_800;

/// Gathers what the zip writer writes, which cannot wait for the upload itself.
#[derive(Clone, Default)]
struct SharedBuffer(Arc<Mutex<Vec<u8>>>);

impl Write for SharedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SharedBuffer {
    async fn send_from(&self, min_len: u64, sink: &mut Sink) -> Result<()> {
        if self.0.lock().len() as u64 >= min_len {
            let gathered = std::mem::take(&mut *self.0.lock());
            sink.send(gathered.into()).await?;
        }
        Ok(())
    }
}

pub(super) struct Archive<'a> {
    zip: ZipArchiveWriter<SharedBuffer>,
    buffer: SharedBuffer,
    sink: &'a mut Sink,
}

impl Archive<'_> {
    pub(super) fn new(sink: &mut Sink) -> Archive<'_> {
        let buffer = SharedBuffer::default();
        Archive { zip: ZipArchiveWriter::new(buffer.clone()), buffer, sink }
    }

    /// Begins a member, whose name has passed [`check_name`].
    pub(super) fn start(&mut self, name: &str) -> Result<Member<'_>> {
        // Only a conformant name is marked as UTF-8, and only a verbatim one keeps its colons.
        let path = match name.is_ascii() {
            true => EntryPath::verbatim(name.as_bytes()),
            false => EntryPath::conformant(name),
        };
        let (entry, _) = self
            .zip
            .new_file(path)
            .unix_permissions(0o100_644)
            .last_modified(UtcDateTime::from_unix(ZIP_EPOCH))
            .start()
            .map_err(failed)?;
        Ok(Member { entry, buffer: &self.buffer, sink: self.sink, crc: 0 })
    }

    pub(super) async fn add(&mut self, name: &str, content: &[u8]) -> Result<()> {
        let mut member = self.start(name)?;
        member.write(content).await?;
        member.finish()
    }

    pub(super) async fn finish(self) -> Result<()> {
        self.zip.finish().map_err(failed)?;
        self.buffer.send_from(0, self.sink).await
    }
}

pub(super) struct Member<'a> {
    entry: ZipEntryWriter<'a, SharedBuffer>,
    buffer: &'a SharedBuffer,
    sink: &'a mut Sink,
    crc: u32,
}

impl Member<'_> {
    pub(super) async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        for slice in bytes.chunks(MAX_WRITE_BYTES as usize) {
            self.crc = zlib_rs::crc32::crc32(self.crc, slice);
            self.entry.write_all(slice).map_err(failed)?;
            self.buffer.send_from(MAX_WRITE_BYTES, self.sink).await?;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<()> {
        let descriptor = DataDescriptorOutput::new(self.crc, self.entry.compressed_bytes());
        self.entry.finish(descriptor).map(drop).map_err(failed)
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

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format_args!("cannot write the zip: {cause}"))
}
