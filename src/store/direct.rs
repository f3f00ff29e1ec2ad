//! The blocking path to local files, for the threads that decode and encode chunks.
//!
//! These items are `pub` only because a sealed method of `Store` names them. They are not
//! exported, so no other crate can offer or take this path.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tokio::runtime::Handle;

use super::messages::{Condition, Put, Version, read_only};
use crate::error::{Error, ErrorKind, Result};

/// Seals the method that takes it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Private;

/// Memory that may be uninitialized. Whoever is lent it writes nothing but initialized bytes.
pub type Uninit = [MaybeUninit<u8>];

/// One version of an object, read with plain blocking calls.
pub trait ReadAt: Send + Sync {
    /// The object's size in bytes.
    fn size(&self) -> u64;

    /// Fills all of `buffer` from `offset`, and gives it back. An object that ends sooner is an error.
    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]>;

    /// The same, for a buffer that is initialized already.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.read_uninit(offset, as_uninit(buffer)).map(drop)
    }

    /// What the system says of it now, if it is an open file.
    fn metadata(&self) -> Option<std::fs::Metadata> {
        None
    }

    /// Lends a range that already lies in memory, which saves the copy of `read_at`.
    fn lend(&self, _range: Range<u64>) -> Option<&[u8]> {
        None
    }
}

macro_rules! read_at_in_memory {
    ($($owner:ty),*) => {$(
        impl ReadAt for $owner {
            fn size(&self) -> u64 {
                self.len() as u64
            }

            fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
                let end = offset.saturating_add(buffer.len() as u64);
                Ok(buffer.write_copy_of_slice(self.lend(offset..end).ok_or_else(|| cut_short(end))?))
            }

            fn lend(&self, range: Range<u64>) -> Option<&[u8]> {
                self.get(usize::try_from(range.start).ok()?..usize::try_from(range.end).ok()?)
            }
        }
    )*};
}

read_at_in_memory!(Bytes, Vec<u8>, &[u8]);

pub(crate) fn as_uninit(bytes: &mut [u8]) -> &mut Uninit {
    // SAFETY: the layouts are the same, and by the rule of `Uninit` the bytes stay initialized.
    unsafe { &mut *(std::ptr::from_mut(bytes) as *mut Uninit) }
}

pub(crate) fn write_zeros(buffer: &mut Uninit) -> &mut [u8] {
    buffer.fill(MaybeUninit::new(0));
    // SAFETY: every byte was just written.
    unsafe { buffer.assume_init_mut() }
}

pub(super) fn cut_short(end: u64) -> Error {
    Error::corrupt(format_args!("the object is truncated: it ends before byte {end}"))
}

/// A store whose objects can be reached without a runtime.
pub trait Direct: Send + Sync {
    /// Opens the object at `key`, or gives `None` if there is none.
    fn open(&self, key: &str) -> Result<Option<Arc<dyn ReadAt>>>;

    /// The version that guards a write over an object with this content.
    fn version_of(&self, content: &[u8]) -> Version {
        Version::of_content(content)
    }

    /// Opens an object with the version that guards a write over it, which is hashed in small steps.
    fn open_for_update(&self, _key: &str) -> Result<Option<(Arc<dyn ReadAt>, Version)>> {
        Err(read_only())
    }

    /// Writes `content` aside, ready to take the place of `key`. It neither locks nor syncs.
    ///
    /// Missing folders are made, but it fails with `NotFound` if the folder `beneath` is one of them.
    fn stage(
        &self,
        _key: &str,
        _beneath: Option<&str>,
        _content: &[u8],
    ) -> Result<Box<dyn Staged>> {
        Err(read_only())
    }

    /// Like `stage`, for content that comes piece by piece.
    fn stage_empty(&self, _key: &str, _beneath: Option<&str>) -> Result<Box<dyn StagedWriter>> {
        Err(read_only())
    }

    /// Stages, commits, and syncs the folder.
    fn write(&self, _key: &str, _beneath: Option<&str>, _request: &Put) -> Result<()> {
        Err(read_only())
    }

    /// Deletes an object, if there is one.
    fn remove(&self, _key: &str) -> Result<()> {
        Err(read_only())
    }

    /// Asks other processes to wait with their conditional commits of `key`, if they can be asked.
    /// It waits for one that has asked first, so the caller must hold nothing that others need.
    fn claim(&self, _key: &str) -> Option<Claim> {
        None
    }

    /// Makes the commits in a folder (a key up to its last `/`) survive a power cut.
    fn sync_folder(&self, _folder: &str) -> Result<()> {
        Ok(())
    }

    /// Whether commits wait for the disk, and `sync_folder` has work to do.
    fn syncs(&self) -> bool {
        false
    }
}

/// Holds until it is dropped, or the file is replaced. It takes one descriptor.
pub type Claim = Box<dyn Send + Sync>;

/// Content that is written but not yet in place. Dropping it removes it.
pub trait Staged: Send {
    /// Commits if that takes no wait for a sync or for another writer, and says whether it did.
    fn try_commit(&mut self, condition: &Condition) -> Result<bool>;

    /// Syncs the content, waits for the folder's lock, and puts the content in place.
    fn commit(&mut self, condition: &Condition) -> Result<()>;
}

/// Staged content that can grow and change until its commit.
pub trait StagedWriter: Staged {
    /// Adds bytes at the end.
    fn append(&mut self, bytes: &[u8]) -> Result<()>;

    /// Writes bytes at `offset`, which may lie past the end.
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()>;
}

/// The caller's tokio runtime.
pub(crate) fn runtime() -> Result<Handle> {
    Handle::try_current().map_err(|_| {
        Error::invalid("this call needs a tokio runtime")
            .advise("await it inside one, as with `#[tokio::main]` or `Runtime::block_on`")
    })
}

/// Waits for the disk or for a lock on a thread that has nothing to decode.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = runtime()?.spawn_blocking(work).await;
    outcome.map_err(|cause| Error::new(ErrorKind::Io, cause))?
}
