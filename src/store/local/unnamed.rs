//! Writing one file with no name, which Linux can link into place.
//!
//! That changes the folder once where a temporary name changes it three times, and a killed writer
//! leaves nothing behind. It serves only writes without fsync: the link changes the file's count
//! of links, which syncing the folder does not save on every file system.

use std::fs::File;
use std::io::Write;

use super::errors::failed;
use super::lock::Locking;
use super::staged::{StagedFile, Target};
use super::system;
use crate::error::Result;
use crate::store::direct::Staged;
use crate::store::messages::Condition;

pub(super) struct UnnamedFile {
    file: File,
    target: Target,
    /// Only a rename replaces a file, and that takes a name.
    named: Option<StagedFile>,
}

impl UnnamedFile {
    /// `None` if the folder is missing, or its file system has no such files.
    pub fn create(target: &Target, content: &[u8]) -> Result<Option<UnnamedFile>> {
        let Ok(mut file) = system::create_unnamed(target.folder()) else { return Ok(None) };
        // It must stay open to be linked, but Linux reports a late failure at every close.
        let written = file.write_all(content).and_then(|()| system::close(file.try_clone()?));
        written.map_err(failed("write the file", &target.path))?;
        Ok(Some(UnnamedFile { file, target: target.clone(), named: None }))
    }

    fn link(&mut self, condition: &Condition, wait: bool) -> Result<bool> {
        let named = match &mut self.named {
            Some(named) => named,
            none => {
                if !matches!(condition, Condition::At(_)) {
                    // Another writer may be between its check that nothing is here and its rename.
                    let (target, folder) = (&self.target, self.target.folder());
                    match &target.locks.lock(folder, target.patience(wait)) {
                        Ok(Locking::Busy) if wait => return Err(target.locks.timed_out(folder)),
                        Ok(Locking::Busy) => return Ok(false),
                        Ok(Locking::Held(lock))
                            if system::link(&self.file, lock.folder(), &target.path).is_ok() =>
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
        self.link(condition, false)
    }

    fn commit(&mut self, condition: &Condition) -> Result<()> {
        self.link(condition, true).map(drop)
    }
}
