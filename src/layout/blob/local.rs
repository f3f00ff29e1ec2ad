//! A file on local disk that notices when it is changed or replaced.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::replaced;
use crate::error::Result;
use crate::store::{Direct, ReadAt};

pub(super) struct Local {
    file: Arc<dyn ReadAt>,
    path: PathBuf,
    stamp: Option<Stamp>,
}

impl Local {
    /// Opens the object at `key`, which is the file at `path`.
    pub(super) fn open(disk: &dyn Direct, key: &str, path: &Path) -> Result<Option<Local>> {
        // Stamped first, so that a file replaced in between fails its first read.
        let stamp = stamp(path);
        Ok(disk.open(key)?.map(|file| Local { file, path: path.to_owned(), stamp }))
    }
}

impl ReadAt for Local {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        // An open file does not pin its content: `numpy.save` truncates and rewrites in place.
        let read = self.file.read_at(offset, buffer);
        if stamp(&self.path) == self.stamp { read } else { Err(replaced()) }
    }
}

#[cfg(unix)]
type Stamp = (u64, u64, i64, i64);

#[cfg(unix)]
fn stamp(path: &Path) -> Option<Stamp> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).ok().map(|file| (file.len(), file.ino(), file.ctime(), file.ctime_nsec()))
}

#[cfg(not(unix))]
type Stamp = (u64, Option<std::time::SystemTime>);

#[cfg(not(unix))]
fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|file| (file.len(), file.modified().ok()))
}
