//! Reading one file.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use xxhash_rust::xxh3::Xxh3;

use super::errors::{examining, failed, is_absent, replaced};
use super::mount::Mounts;
use super::system::{self, FileSystem};
use crate::error::{Error, ErrorKind, Result};
use crate::store::direct::{ReadAt, Uninit, blocking, cut_short};
use crate::store::messages::{ByteRange, Get, Object, Version};

/// How many bytes of a stream cross to a blocking thread at a time.
pub(super) const BATCH_BYTES: u64 = 4 << 20;

/// Starts the versions that come from a file's inode, size and time, and not from its content.
const STAMP: &str = "file ";

/// How often a file on FUSE is opened while it keeps changing.
const FUSE_OPENS: usize = 16;

pub(super) struct OpenFile {
    file: File,
    metadata: Metadata,
    path: PathBuf,
    file_system: FileSystem,
}

impl OpenFile {
    /// Opens a regular file. A folder is no object, so it gives `None`.
    pub fn open(mut path: PathBuf, mounts: &Mounts) -> Result<Option<OpenFile>> {
        // On FUSE the size may be that of an older or a newer file at the path. It is the open
        // file's own only if it was the same before the file was opened.
        let mut before = None;
        for _ in 0..FUSE_OPENS {
            let opened = OpenFile::open_once(path, mounts)?;
            let Some(mut file) = opened else { return Ok(None) };
            if file.file_system != FileSystem::Fuse {
                return Ok(Some(file));
            }
            file.metadata = file.current_metadata()?;
            let stamp = system::stamp(&file.metadata);
            if before.replace(stamp.clone()) == Some(stamp) {
                // The files that have had one path share its cached pages, which a reader of an
                // older one may fill at any time. No size or time shows that.
                system::set_direct(&file.file, true);
                return Ok(Some(file));
            }
            path = file.path;
        }
        Err(replaced(&path))
    }

    fn open_once(path: PathBuf, mounts: &Mounts) -> Result<Option<OpenFile>> {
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
        let metadata = file.metadata().map_err(examining(&path))?;
        if metadata.is_dir() {
            Ok(None)
        } else if metadata.is_file() {
            let file_system = mounts.kind_of(&file, &metadata);
            Ok(Some(OpenFile { file, metadata, path, file_system }))
        } else {
            refusal("this is a pipe or a device, not a regular file")
        }
    }

    fn current_metadata(&self) -> Result<Metadata> {
        system::refresh(&self.file);
        self.file.metadata().map_err(examining(&self.path))
    }

    /// On FUSE a read may go by path, and end at the size of the file that is there now.
    fn check_unreplaced(&self) -> Result<()> {
        if self.file_system != FileSystem::Fuse {
            return Ok(());
        }
        let content = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
        let is_same = content(&self.current_metadata()?) == content(&self.metadata);
        if is_same { Ok(()) } else { Err(replaced(&self.path)) }
    }

    pub fn is_host_only(&self) -> bool {
        self.file_system == FileSystem::HostOnly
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
        let outcome = system::read_exact_at(&self.file, buffer, offset);
        self.check_unreplaced()?;
        outcome.map_err(|cause| {
            let has_ended = cause.kind() == io::ErrorKind::UnexpectedEof;
            if has_ended && end <= self.size() && self.file_system == FileSystem::Fuse {
                // A reader that meets the end of an older file shortens this one for a moment.
                replaced(&self.path)
            } else if has_ended || end > self.size() {
                cut_short(end).at(self.path.display())
            } else {
                failed("read the file", &self.path)(cause)
            }
        })
    }
}
