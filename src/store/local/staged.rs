//! Writing one file: aside first, then into place.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::file::OpenFile;
use super::folder::{self, Locking};
use super::{failed, system};
use crate::error::{Error, Result};
use crate::store::contract::{changed, occupied};
use crate::store::{Condition, Staged};

// With the leading dot, no Zarr reader takes the name for a chunk's.
const PREFIX: &str = ".hyperslab-";
const SUFFIX: &str = ".partial";

/// How often a writer makes its folder again when deletes keep pruning it.
const ATTEMPTS: usize = 100;

pub(super) fn is_temporary(name: &str) -> bool {
    name.starts_with(PREFIX) && name.ends_with(SUFFIX)
}

pub(super) struct StagedFile {
    file: File,
    temporary: PathBuf,
    target: PathBuf,
    /// The highest folder that had to be made.
    new_folder: Option<PathBuf>,
    fsync: bool,
    synced: bool,
    committed: bool,
}

impl StagedFile {
    fn new(file: File, temporary: PathBuf, target: PathBuf, fsync: bool) -> StagedFile {
        let (new_folder, synced, committed) = (None, !fsync, false);
        StagedFile { file, temporary, target, new_folder, fsync, synced, committed }
    }

    pub fn create(target: PathBuf, fsync: bool) -> Result<StagedFile> {
        let mut new_folder = None;
        let mut attempts = 1..ATTEMPTS;
        loop {
            let temporary = temporary_beside(&target);
            let cause = match File::options().write(true).create_new(true).open(&temporary) {
                Ok(file) => {
                    let mut staged = StagedFile::new(file, temporary, target, fsync);
                    staged.new_folder = new_folder;
                    return Ok(staged);
                }
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                    make_folders(parent(&target), &mut new_folder).err().unwrap_or(cause)
                }
                Err(cause) => cause,
            };
            let raced =
                matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists);
            if !raced || attempts.next().is_none() {
                return Err(failed("create the file", &target)(cause));
            }
        }
    }

    /// Gives a temporary name to a file that has none.
    pub fn adopt(mut unnamed: &File, target: PathBuf) -> Result<StagedFile> {
        let temporary = temporary_beside(&target);
        if let (Ok(file), Ok(folder)) = (unnamed.try_clone(), system::open(parent(&target), true))
            && system::link(unnamed, &folder, &temporary).is_ok()
        {
            return Ok(StagedFile::new(file, temporary, target, false));
        }
        // With no name it did not keep its folder from being pruned, or there is no /proc.
        let mut staged = StagedFile::create(target, false)?;
        let copied = unnamed.rewind().and_then(|()| io::copy(&mut unnamed, &mut staged.file));
        staged.wrote(copied.map(drop))?;
        Ok(staged)
    }

    pub fn write(&mut self, content: &[u8]) -> Result<()> {
        let outcome = self.file.write_all(content);
        self.wrote(outcome)
    }

    pub fn write_pieces(&mut self, pieces: &[Bytes]) -> Result<()> {
        let mut writer = BufWriter::with_capacity(64 << 10, &self.file);
        let outcome = pieces.iter().try_for_each(|piece| writer.write_all(piece));
        self.wrote(outcome.and_then(|()| writer.flush()))
    }

    fn wrote(&self, outcome: io::Result<()>) -> Result<()> {
        outcome.map_err(failed("write the file", &self.target))?;
        if self.fsync {
            system::start_writeback(&self.file);
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.file.sync_data().map_err(failed("sync the file", &self.target))?;
        if let Some(top) = &self.new_folder {
            let made =
                parent(&self.target).ancestors().take_while(|folder| folder.starts_with(top));
            made.map(parent).try_for_each(folder::sync)?;
        }
        self.synced = true;
        Ok(())
    }

    /// Puts it in place, unless the folder is locked and `wait` is off.
    pub fn rename(&mut self, condition: &Condition, wait: bool) -> Result<bool> {
        let folder = parent(&self.target);
        let lock = folder::lock(folder, wait).map_err(failed("open the folder", folder))?;
        match &lock {
            Locking::Busy => return Ok(false),
            Locking::Impossible(cause)
                if system::OPENS_FOLDERS && *condition != Condition::Always =>
            {
                let error = Error::unsupported(format_args!("cannot lock the folder: {cause}"));
                let advice = "if nothing else writes here, set the option `single_writer`";
                return Err(error.advise(advice).at(folder.display()));
            }
            _ => {}
        }
        self.check(condition).map_err(|error| error.at(self.target.display()))?;
        fs::rename(&self.temporary, &self.target)
            .map_err(failed("put the file in place", &self.target))?;
        self.committed = true;
        Ok(true)
    }

    fn check(&self, condition: &Condition) -> Result<()> {
        if *condition == Condition::Always {
            return Ok(());
        }
        match (condition, OpenFile::open(self.target.clone())?) {
            (Condition::At(version), Some(old)) if old.content_version()? == *version => Ok(()),
            (Condition::At(_), _) => Err(changed()),
            (_, Some(_)) => Err(occupied()),
            (_, None) => Ok(()),
        }
    }
}

impl Staged for StagedFile {
    fn try_commit(&mut self, condition: &Condition) -> Result<bool> {
        Ok(self.synced && self.rename(condition, false)?)
    }

    fn commit(&mut self, condition: &Condition) -> Result<()> {
        if !self.synced {
            self.sync()?;
        }
        self.rename(condition, true).map(drop)
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if !self.committed {
            _ = fs::remove_file(&self.temporary);
            if let Some(top) = &self.new_folder {
                folder::prune(parent(&self.target), top);
            }
        }
    }
}

fn temporary_beside(target: &Path) -> PathBuf {
    target.with_file_name(format!("{PREFIX}{:016x}{SUFFIX}", fastrand::u64(..)))
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Makes `folder` and its missing parents, and keeps the highest of them in `top`.
fn make_folders(folder: &Path, top: &mut Option<PathBuf>) -> io::Result<()> {
    let mut outcome = fs::create_dir(folder);
    if let (Err(cause), Some(above)) = (&outcome, folder.parent())
        && cause.kind() == io::ErrorKind::NotFound
    {
        outcome = make_folders(above, top).and_then(|()| fs::create_dir(folder));
    }
    match outcome {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(cause),
        // A folder that another writer has just made may not be synced yet, so it counts as new.
        _ => {
            top.take_if(|top| top.starts_with(folder));
            top.get_or_insert_with(|| folder.to_owned());
            Ok(())
        }
    }
}
