//! Writing one file with no name, which Linux can link into place.
//!
//! That changes the folder once where a temporary name changes it three times, and a killed writer
//! leaves nothing behind. It serves only writes without fsync: the link changes the file's count
//! of links, which syncing the folder does not save on every file system.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::folder::{self, Locking};
use super::staged::{StagedFile, parent};
use super::{failed, system};
use crate::error::Result;
use crate::store::{Condition, Staged};

pub(super) struct UnnamedFile {
    file: File,
    target: PathBuf,
    /// Only a rename replaces a file, and that takes a name.
    named: Option<StagedFile>,
}

impl UnnamedFile {
    /// `None` if the folder is missing, or its file system has no such files.
    pub fn create(target: &Path, content: &[u8]) -> Result<Option<UnnamedFile>> {
        let Ok(mut file) = system::create_unnamed(parent(target)) else { return Ok(None) };
        file.write_all(content).map_err(failed("write the file", target))?;
        Ok(Some(UnnamedFile { file, target: target.to_owned(), named: None }))
    }

    fn place(&mut self, condition: &Condition, wait: bool) -> Result<bool> {
        let named = match &mut self.named {
            Some(named) => named,
            none => {
                if !matches!(condition, Condition::At(_)) {
                    // Another writer may be between its check that nothing is here and its rename.
                    match &folder::lock(parent(&self.target), wait) {
                        Ok(Locking::Busy) => return Ok(false),
                        Ok(Locking::Held(lock))
                            if system::link(&self.file, &lock.0, &self.target).is_ok() =>
                        {
                            return Ok(true);
                        }
                        _ => {}
                    }
                }
                none.insert(StagedFile::adopt(&self.file, self.target.clone())?)
            }
        };
        named.rename(condition, wait)
    }
}

impl Staged for UnnamedFile {
    fn try_commit(&mut self, condition: &Condition) -> Result<bool> {
        self.place(condition, false)
    }

    fn commit(&mut self, condition: &Condition) -> Result<()> {
        self.place(condition, true).map(drop)
    }
}
