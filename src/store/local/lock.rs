//! The locks that writers take: one on a folder for safety, and one on a file for fairness.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::mount::Mounts;
use super::system::{self, FileSystem};
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::remedy;
use crate::store::messages::changed;

/// It is named like a staged file, which the first release passes over too.
pub(super) const LOCK_FILE: &str = ".hyperslab-lock.partial";

/// An `flock` on a descriptor of its own, which excludes threads as well as processes.
pub(super) struct Flock(File);

impl Drop for Flock {
    fn drop(&mut self) {
        // Closing is not enough: a process forked meanwhile shares the descriptor and its lock.
        _ = self.0.unlock();
    }
}

/// What every rename, link and delete in a folder holds.
pub(super) struct FolderLock {
    _across_hosts: Option<Flock>,
    folder: Flock,
}

impl FolderLock {
    pub fn folder(&self) -> &File {
        &self.folder.0
    }
}

pub(super) enum Locking {
    Held(FolderLock),
    Busy,
    /// The file system has no such locks.
    Impossible(io::Error),
}

/// The locks of one store.
#[derive(Debug)]
pub(super) struct Locks {
    /// How long another writer is waited for.
    pub timeout: Duration,
    pub mounts: Mounts,
    /// How many claims this store has on each file.
    claimed: Mutex<HashMap<PathBuf, usize>>,
}

impl Locks {
    pub fn new(timeout: Duration) -> Locks {
        Locks { timeout, mounts: Mounts::default(), claimed: Mutex::default() }
    }

    /// Whether a file lies on a network, cluster or FUSE file system.
    fn is_shared(&self, file: &File) -> io::Result<bool> {
        Ok(self.mounts.kind_of(file, &file.metadata()?) != FileSystem::HostOnly)
    }

    /// Locks a folder against the writers of this host.
    pub fn lock_on_host(&self, folder: &Path, patience: Duration) -> io::Result<Locking> {
        if !system::OPENS_FOLDERS {
            return Ok(Locking::Impossible(io::ErrorKind::Unsupported.into()));
        }
        let handle = system::open(folder, true)?;
        Ok(match poll(patience, || handle.try_lock()) {
            Ok(()) => Locking::Held(FolderLock { _across_hosts: None, folder: Flock(handle) }),
            Err(TryLockError::WouldBlock) => Locking::Busy,
            Err(TryLockError::Error(cause)) => Locking::Impossible(cause),
        })
    }

    /// Locks a folder against all writers. Its own lock holds on one host only, so a shared file
    /// system gets a lock on a file as well.
    pub fn lock(&self, folder: &Path, patience: Duration) -> io::Result<Locking> {
        let lock = match self.lock_on_host(folder, patience)? {
            Locking::Held(lock) if self.is_shared(lock.folder())? => lock,
            other => return Ok(other),
        };
        let file = system::open_lock_file(&folder.join(LOCK_FILE))?;
        match poll(patience, || file.try_lock()) {
            Ok(()) => Ok(Locking::Held(FolderLock { _across_hosts: Some(Flock(file)), ..lock })),
            Err(TryLockError::WouldBlock) => Ok(Locking::Busy),
            // A mount without file locks still serves the writers of one host.
            Err(TryLockError::Error(cause)) if system::lacks_locks(&cause) => {
                Ok(Locking::Held(lock))
            }
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    /// Keeps a folder's writers from renaming, if they may be on FUSE. There an open file is hidden
    /// before it is replaced, so a key is absent for a moment.
    pub fn pause_renames(&self, folder: &Path) -> Result<Option<Flock>> {
        let file = self.mounts.may_be_fuse().then(|| system::open(&folder.join(LOCK_FILE), false));
        let Some(Ok(file)) = file else { return Ok(None) };
        match poll(self.timeout, || file.try_lock_shared()) {
            Err(TryLockError::WouldBlock) => Err(self.timed_out(folder)),
            outcome => Ok(outcome.ok().map(|()| Flock(file))),
        }
    }

    /// The error for a folder that stayed [`Locking::Busy`].
    pub fn timed_out(&self, folder: &Path) -> Error {
        let (folder, timeout) = (folder.display(), self.timeout);
        let problem = format!("another writer has held the lock on {folder} for {timeout:.1?}");
        Error::new(ErrorKind::Unavailable, problem)
            .advise(format_args!(
                "resume or end it if it is suspended, or raise {}",
                remedy::option("timeout_seconds")
            ))
            .marked(Mark::GivenUp)
    }

    /// Asks other processes to leave the file at `path` as it is, until the claim is dropped. It
    /// waits for whoever has asked before, and passes one that is suspended.
    pub fn claim(self: &Arc<Self>, path: PathBuf) -> Option<FileClaim> {
        let started = Instant::now();
        let lock = loop {
            let file = system::open(&path, true).ok()?;
            // NFS and FUSE keep an open file that is replaced under a hidden name.
            if self.is_shared(&file).ok()? {
                return None;
            }
            let patience = self.timeout.saturating_sub(started.elapsed());
            if poll(patience, || file.try_lock()).is_err() {
                break None;
            }
            let (file, now) = (Flock(file), path.metadata().ok()?);
            if patience.is_zero() || system::stamp(&file.0.metadata().ok()?) == system::stamp(&now)
            {
                break Some(file);
            }
        };
        *self.claimed.lock().entry(path.clone()).or_default() += 1;
        Some(FileClaim { locks: self.clone(), path, _lock: lock })
    }

    /// Fails if someone else claims a file.
    ///
    /// A writer must not wait here. It holds permits, and two processes may each have claimed a file
    /// and need those of their other writers to go on.
    pub fn check_unclaimed(&self, file: &File, path: &Path) -> Result<()> {
        if self.claimed.lock().contains_key(path) {
            return Ok(());
        }
        match file.try_lock_shared().map(|()| _ = file.unlock()) {
            Err(TryLockError::WouldBlock) => {
                Err(changed().at(path.display()).marked(Mark::Deferred))
            }
            _ => Ok(()),
        }
    }
}

/// A request that others wait with their compare-and-swap of a file. Safety never rests on it.
pub(super) struct FileClaim {
    locks: Arc<Locks>,
    path: PathBuf,
    _lock: Option<Flock>,
}

impl Drop for FileClaim {
    fn drop(&mut self) {
        let mut claimed = self.locks.claimed.lock();
        match claimed.get_mut(&self.path) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(claimed.remove(&self.path)),
        }
    }
}

/// Tries until a lock is free, since a blocking `flock` cannot time out.
fn poll(
    patience: Duration,
    attempt: impl Fn() -> Result<(), TryLockError>,
) -> Result<(), TryLockError> {
    let mut started = None;
    loop {
        match attempt() {
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(cause)) if cause.kind() == io::ErrorKind::Interrupted => {
                continue;
            }
            outcome => return outcome,
        }
        let waited = started.get_or_insert_with(Instant::now).elapsed();
        if waited >= patience {
            return Err(TryLockError::WouldBlock);
        }
        let longest = (waited / 4).clamp(Duration::from_micros(100), Duration::from_millis(10));
        std::thread::sleep(longest.mul_f64(fastrand::f64()));
    }
}
