//! A file on local disk that notices when it is changed or replaced.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::range::{HEAD_LEN, read_range, replaced};
use crate::error::Result;
use crate::store::{Direct, ReadAt, Uninit, content_stamp, stamp};

pub(super) struct Local {
    file: Arc<dyn ReadAt>,
    path: PathBuf,
    pub head: Bytes,
    pub content_stamp: String,
    /// The stamp with which the file was last found unchanged.
    checked: Mutex<String>,
}

impl Local {
    /// Opens the object at `key`, which is the file at `path`.
    pub(super) fn open(disk: &dyn Direct, key: &str, path: &Path) -> Result<Option<Local>> {
        // Stamped first, so that a file replaced in between fails its first read.
        let before = path.metadata().ok();
        let Some(file) = disk.open(key)? else { return Ok(None) };
        let metadata = before.or_else(|| file.metadata()).ok_or_else(replaced)?;
        let local = Local {
            head: read_range(&*file, 0..file.size().min(HEAD_LEN))?,
            file,
            path: path.to_owned(),
            content_stamp: content_stamp(&metadata).ok_or_else(replaced)?,
            checked: Mutex::new(stamp(&metadata)),
        };
        local.check().map(|()| Some(local))
    }

    /// Fails if the file was written to or removed, or another has taken its path.
    pub(super) fn check(&self) -> Result<()> {
        // After a rename, only the descriptor leads to it.
        let now =
            self.path.metadata().ok().or_else(|| self.file.metadata()).ok_or_else(replaced)?;
        let stamp = stamp(&now);
        if stamp != *self.checked.lock() {
            if !self.has_same_content(&now) {
                return Err(replaced());
            }
            *self.checked.lock() = stamp;
        }
        Ok(())
    }

    /// A new mode, link or name changes the stamp too. The head gives away most writers that set
    /// the time of modification back.
    fn has_same_content(&self, now: &Metadata) -> bool {
        content_stamp(now).as_ref() == Some(&self.content_stamp)
            && read_range(&*self.file, 0..self.head.len() as u64)
                .is_ok_and(|head| head == self.head)
    }
}

impl ReadAt for Local {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        // An open file does not pin its content: `numpy.save` truncates and rewrites in place.
        let read = self.file.read_uninit(offset, buffer);
        self.check().and(read)
    }
}
