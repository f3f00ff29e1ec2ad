//! Writing one file: aside first, then into place.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::errors::failed;
use super::file::OpenFile;
use super::folder::{self, parent};
use super::lock::{Locking, Locks};
use super::system;
use crate::error::{Error, ErrorKind, Result};
use crate::remedy;
use crate::store::direct::{Staged, StagedWriter};
use crate::store::messages::{Condition, changed, occupied};

// With the leading dot, no Zarr reader takes the name for a chunk's.
const PREFIX: &str = ".hyperslab-";
const SUFFIX: &str = ".partial";

/// How often a writer makes its folder again when deletes keep pruning it.
const ATTEMPTS: usize = 100;

pub(super) fn is_temporary(name: &str) -> bool {
    name.starts_with(PREFIX) && name.ends_with(SUFFIX)
}

/// Where a file is to go, and how.
#[derive(Clone)]
pub(super) struct Target {
    pub path: PathBuf,
    /// A folder above it that must exist already.
    pub beneath: Option<PathBuf>,
    pub fsync: bool,
    pub locks: Arc<Locks>,
}

impl Target {
    pub fn folder(&self) -> &Path {
        parent(&self.path)
    }

    pub fn patience(&self, wait: bool) -> Duration {
        if wait { self.locks.timeout } else { Duration::ZERO }
    }

    fn temporary(&self) -> PathBuf {
        self.path.with_file_name(format!("{PREFIX}{:016x}{SUFFIX}", fastrand::u64(..)))
    }

    /// Gives a new file the mode and the group of the one that it will replace.
    fn pass_on_access(&self, file: &File) {
        if let Some(old) = self.path.metadata().ok().filter(fs::Metadata::is_file) {
            system::copy_access(&old, file);
        }
    }

    /// Fails unless the condition holds, and gives the file that met it.
    fn check(&self, condition: &Condition) -> Result<Option<OpenFile>> {
        if *condition == Condition::Always {
            return Ok(None);
        }
        match (condition, OpenFile::open(self.path.clone(), &self.locks.mounts)?) {
            (Condition::At(version), Some(old)) if old.content_version()? == *version => {
                Ok(Some(old))
            }
            (Condition::At(_), _) => Err(changed().at(self.path.display())),
            (_, Some(_)) => Err(occupied().at(self.path.display())),
            (_, None) => Ok(None),
        }
    }
}

enum State {
    Open(File),
    /// Its sync or its close failed, so the content may be lost.
    Broken,
    Closed,
    Committed,
}

pub(super) struct StagedFile {
    state: State,
    temporary: PathBuf,
    target: Target,
    /// The highest folder that had to be made.
    new_folder: Option<PathBuf>,
}

impl StagedFile {
    pub fn create(target: Target) -> Result<StagedFile> {
        let mut new_folder = None;
        let mut attempts = 1..ATTEMPTS;
        loop {
            let (temporary, beneath) = (target.temporary(), target.beneath.as_deref());
            let cause = match File::options().write(true).create_new(true).open(&temporary) {
                Ok(file) => {
                    target.pass_on_access(&file);
                    let state = State::Open(file);
                    return Ok(StagedFile { state, temporary, target, new_folder });
                }
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                    if let Some(gone) = beneath.filter(|folder| !folder.exists()) {
                        let problem = "the folder has been moved or deleted";
                        return Err(Error::new(ErrorKind::NotFound, problem).at(gone.display()));
                    }
                    folder::make(target.folder(), beneath, &mut new_folder).err().unwrap_or(cause)
                }
                Err(cause) => cause,
            };
            let raced =
                matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists);
            if !raced || attempts.next().is_none() {
                return Err(failed("create the file", &target.path)(cause));
            }
        }
    }

    /// Gives a temporary name to a file that has none, and whose close has been checked.
    pub fn adopt(mut unnamed: &File, target: Target) -> Result<StagedFile> {
        let temporary = target.temporary();
        target.pass_on_access(unnamed);
        if system::open(target.folder(), true)
            .is_ok_and(|folder| system::link(unnamed, &folder, &temporary).is_ok())
        {
            return Ok(StagedFile { state: State::Closed, temporary, target, new_folder: None });
        }
        // With no name it did not keep its folder from being pruned, or there is no /proc.
        let mut staged = StagedFile::create(target)?;
        staged.write(|file| unnamed.rewind().and_then(|()| io::copy(&mut unnamed, file)))?;
        Ok(staged)
    }

    pub fn append_all(&mut self, pieces: &[Bytes]) -> Result<()> {
        self.write(|file| {
            let mut writer = BufWriter::with_capacity(64 << 10, file);
            pieces.iter().try_for_each(|piece| writer.write_all(piece))?;
            writer.flush()
        })
    }

    fn write<T>(&mut self, write: impl FnOnce(&mut File) -> io::Result<T>) -> Result<()> {
        let State::Open(file) = &mut self.state else { return Err(self.unusable()) };
        write(file).map_err(failed("write the file", &self.target.path))?;
        if self.target.fsync {
            system::start_writeback(file);
        }
        Ok(())
    }

    fn unusable(&self) -> Error {
        Error::new(ErrorKind::Io, "the staged file is closed").at(self.target.path.display())
    }

    /// Syncs and closes. NFS and FUSE may report a full quota no sooner.
    fn close(&mut self) -> Result<()> {
        let (path, fsync) = (&self.target.path, self.target.fsync);
        match std::mem::replace(&mut self.state, State::Broken) {
            State::Open(file) => {
                if fsync {
                    system::sync(&file, File::sync_data).map_err(failed("sync the file", path))?;
                }
                system::close(file).map_err(failed("write the file", path))?;
                if let Some(top) = self.new_folder.as_ref().filter(|_| fsync) {
                    let made = parent(path).ancestors().take_while(|up| up.starts_with(top));
                    made.map(parent).try_for_each(folder::sync)?;
                }
            }
            State::Closed => {}
            State::Broken | State::Committed => return Err(self.unusable()),
        }
        self.state = State::Closed;
        Ok(())
    }

    /// Puts it in place, unless that means waiting for another writer and `wait` is off.
    pub fn rename(&mut self, condition: &Condition, wait: bool) -> Result<bool> {
        self.close()?;
        let (target, folder) = (&self.target, self.target.folder());
        let (locks, patience) = (&target.locks, target.patience(wait));
        loop {
            // The old file is hashed before the lock is taken, and freed after it is given back.
            // While it is open its inode cannot be reused, so its stamp vouches for the hash. A
            // shared file system has no stamps that can be trusted.
            let old = target.check(condition)?;
            let old = old.filter(OpenFile::is_host_only);
            old.iter().try_for_each(|old| locks.check_unclaimed(old.file(), &target.path))?;
            let lock = locks.lock(folder, patience).map_err(failed("lock the folder", folder))?;
            match &lock {
                Locking::Busy if wait => return Err(locks.timed_out(folder)),
                Locking::Busy => return Ok(false),
                Locking::Impossible(cause)
                    if system::OPENS_FOLDERS && *condition != Condition::Always =>
                {
                    let error = Error::unsupported(format_args!("cannot lock the folder: {cause}"));
                    return Err(error.advise(remedy::single_writer()).at(folder.display()));
                }
                _ => {}
            }
            match &old {
                Some(old) if !old.is_in_place() => continue,
                Some(_) => {}
                None => drop(target.check(condition)?),
            }
            fs::rename(&self.temporary, &target.path)
                .map_err(failed("put the file in place", &target.path))?;
            self.state = State::Committed;
            return Ok(true);
        }
    }
}

impl Staged for StagedFile {
    fn try_commit(&mut self, condition: &Condition) -> Result<bool> {
        Ok(!self.target.fsync && self.rename(condition, false)?)
    }

    fn commit(&mut self, condition: &Condition) -> Result<()> {
        self.rename(condition, true).map(drop)
    }
}

impl StagedWriter for StagedFile {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write(|file| file.seek(SeekFrom::End(0)).and_then(|_| file.write_all(bytes)))
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        // Writing back early would write a page again for each of its small parts.
        let is_large = bytes.len() >= 1 << 20;
        let State::Open(file) = &mut self.state else { return Err(self.unusable()) };
        let written = file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes));
        written.map_err(failed("write the file", &self.target.path))?;
        if is_large && self.target.fsync {
            system::start_writeback(file);
        }
        Ok(())
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        // An open file would live on under a hidden name on NFS and FUSE, so it is closed first.
        if matches!(std::mem::replace(&mut self.state, State::Broken), State::Committed) {
            return;
        }
        _ = fs::remove_file(&self.temporary);
        if let Some(top) = &self.new_folder {
            folder::prune(self.target.folder(), top);
        }
    }
}
