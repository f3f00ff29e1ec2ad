//! The blocking path to local files, for the threads that decode and encode chunks.
//!
//! These items are `pub` only because a sealed method of `Store` names them. They are not
//! exported, so no other crate can offer or take this path.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{Condition, Version};
use crate::error::{Error, ErrorKind, Result};

/// Seals the method that takes it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Private;

/// One version of an object, read with plain blocking calls.
pub trait ReadAt: Send + Sync {
    /// The object's size in bytes.
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset`. An object that ends sooner is an error.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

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

            fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
                let end = offset.saturating_add(buffer.len() as u64);
                buffer.copy_from_slice(self.lend(offset..end).ok_or_else(|| cut_short(end))?);
                Ok(())
            }

            fn lend(&self, range: Range<u64>) -> Option<&[u8]> {
                self.get(usize::try_from(range.start).ok()?..usize::try_from(range.end).ok()?)
            }
        }
    )*};
}

read_at_in_memory!(Bytes, Vec<u8>);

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

    /// Writes `content` aside, ready to take the place of `key`. It neither locks nor syncs.
    fn stage(&self, _key: &str, _content: &[u8]) -> Result<Box<dyn Staged>> {
        Err(Error::new(ErrorKind::ReadOnly, "this store is read-only"))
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

/// Content that is written but not yet in place. Dropping it removes it.
pub trait Staged: Send {
    /// Commits if that takes no wait for a sync or for another writer, and says whether it did.
    fn try_commit(&mut self, condition: &Condition) -> Result<bool>;

    /// Syncs the content, waits for the folder's lock, and puts the content in place.
    fn commit(&mut self, condition: &Condition) -> Result<()>;
}

/// Waits for the disk or for a lock on a thread that has nothing to decode.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|cause| Error::new(ErrorKind::Io, cause))?
}
