//! A file on local disk that notices when it is changed or replaced.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::range::replaced;
use crate::error::Result;
use crate::store::{Direct, ReadAt, Uninit, stamp};

pub(super) struct Local {
    file: Arc<dyn ReadAt>,
    path: PathBuf,
    stamp: Option<String>,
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

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        // An open file does not pin its content: `numpy.save` truncates and rewrites in place.
        let read = self.file.read_uninit(offset, buffer);
        if stamp(&self.path) == self.stamp { read } else { Err(replaced()) }
    }
}
