//! Reading one file.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use xxhash_rust::xxh3::Xxh3;

use super::errors::{failed, is_absent};
use super::system;
use crate::error::{Error, ErrorKind, Result};
use crate::store::direct::{ReadAt, Uninit, blocking, cut_short};
use crate::store::messages::{ByteRange, Get, Object, Version};

/// How many bytes of a stream cross to a blocking thread at a time.
pub(super) const BATCH_BYTES: u64 = 4 << 20;

/// Starts the versions that come from a file's inode, size and time, and not from its content.
const STAMP: &str = "file ";

pub(super) struct OpenFile {
    file: File,
    metadata: Metadata,
    path: PathBuf,
}

impl OpenFile {
    /// Opens a regular file. A folder is no object, so it gives `None`.
    pub fn open(path: PathBuf) -> Result<Option<OpenFile>> {
        let refusal = |why| Err(Error::new(ErrorKind::Io, why).at(path.display()));
        // A link is followed only in a second step, so that one whose content is missing (as
        // git-annex leaves them) does not pass for an absent chunk.
        let file = match system::open(&path, false) {
            Ok(file) => file,
            Err(cause) if is_absent(&cause) => {
                let nearest =
                    path.ancestors().skip(1).find_map(|up| Some((up, up.symlink_metadata().ok()?)));
                return match nearest {
                    Some((up, metadata)) if metadata.is_symlink() && !up.exists() => {
                        refusal("its folder is a symbolic link whose target is missing")
                    }
                    _ => Ok(None),
                };
            }
            Err(_) => match system::open(&path, true) {
                Err(cause) if is_absent(&cause) => {
                    return refusal("this is a symbolic link whose target is missing");
                }
                outcome => outcome.map_err(failed("open the file", &path))?,
            },
        };
        let metadata = file.metadata().map_err(failed("examine the file", &path))?;
        if metadata.is_dir() {
            Ok(None)
        } else if metadata.is_file() {
            Ok(Some(OpenFile { file, metadata, path }))
        } else {
            refusal("this is a pipe or a device, not a regular file")
        }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether its path still leads to it, and it is as it was when opened.
    pub fn is_in_place(&self) -> bool {
        let stamp = system::stamp(&self.metadata);
        self.path.metadata().is_ok_and(|now| system::stamp(&now) == stamp)
    }

    /// The version that guards a write. Inodes are reused and times are coarse, so it is a hash.
    pub fn content_version(&self) -> Result<Version> {
        let mut hash = Xxh3::new();
        let mut buffer = vec![0; self.size().min(128 << 10) as usize];
        for range in pieces(0..self.size(), 128 << 10) {
            let piece = &mut buffer[..(range.end - range.start) as usize];
            self.read_at(range.start, piece)?;
            hash.update(piece);
        }
        Ok(Version::of_hash(hash.digest128()))
    }

    /// Answers a request. The first piece is read now, and the others as they are asked for.
    pub fn into_object(self, request: &Get) -> Result<Object> {
        let size = self.size();
        let range = request.range.within(size);
        let mut rest = pieces(range.clone(), BATCH_BYTES);
        let first = rest.next().map(|piece| self.read(piece)).transpose()?;

        let stamp = Version::new(format!("{STAMP}{}", system::stamp(&self.metadata)));
        let pinned_by_hash =
            request.version.as_ref().is_some_and(|v| !v.as_str().starts_with(STAMP));
        let version = match &first {
            _ if !request.for_update && !pinned_by_hash => stamp.clone(),
            Some(whole) if whole.len() as u64 == size => Version::of_content(whole),
            _ => self.content_version()?,
        };
        request.check(Some(if pinned_by_hash { &version } else { &stamp }))?;

        let file = Arc::new(self);
        let rest = stream::iter(rest).then(move |piece| {
            let file = file.clone();
            blocking(move || file.read(piece))
        });
        Ok(Object {
            range: (request.range != ByteRange::All).then_some(range),
            size: Some(size),
            version: Some(version),
            ..Object::from_stream(stream::iter(first.map(Ok)).chain(rest))
        })
    }

    fn read(&self, piece: Range<u64>) -> Result<Bytes> {
        let mut buffer = vec![0; (piece.end - piece.start) as usize];
        self.read_at(piece.start, &mut buffer)?;
        Ok(buffer.into())
    }
}

fn pieces(range: Range<u64>, len: u64) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(len as usize).map(move |start| start..end.min(start.saturating_add(len)))
}

impl ReadAt for OpenFile {
    fn size(&self) -> u64 {
        self.metadata.len()
    }

    fn metadata(&self) -> Option<Metadata> {
        self.file.metadata().ok()
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        let end = offset.saturating_add(buffer.len() as u64);
        system::read_exact_at(&self.file, buffer, offset).map_err(|cause| {
            if cause.kind() == io::ErrorKind::UnexpectedEof || end > self.size() {
                cut_short(end).at(self.path.display())
            } else {
                failed("read the file", &self.path)(cause)
            }
        })
    }
}
