//! Locking, syncing and pruning folders.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use super::{failed, is_absent, system};
use crate::error::Result;

/// The lock that every rename, link and delete in a folder holds.
///
/// It is `flock` on a descriptor of its own, which excludes threads as well as processes and
/// leaves no file behind.
pub(super) struct Lock(pub File);

pub(super) enum Locking {
    Held(Lock),
    Busy,
    /// The file system has no such locks.
    Impossible(io::Error),
}

pub(super) fn lock(folder: &Path, wait: bool) -> io::Result<Locking> {
    if !system::OPENS_FOLDERS {
        return Ok(Locking::Impossible(io::ErrorKind::Unsupported.into()));
    }
    let handle = system::open(folder, true)?;
    loop {
        match if wait { handle.lock().map_err(TryLockError::Error) } else { handle.try_lock() } {
            Ok(()) => return Ok(Locking::Held(Lock(handle))),
            Err(TryLockError::WouldBlock) => return Ok(Locking::Busy),
            Err(TryLockError::Error(cause)) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(TryLockError::Error(cause)) => return Ok(Locking::Impossible(cause)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a process forked meanwhile shares the descriptor and its lock.
        _ = self.0.unlock();
    }
}

/// Makes a folder's entries survive a power cut.
pub(super) fn sync(folder: &Path) -> Result<()> {
    if !system::OPENS_FOLDERS {
        return Ok(());
    }
    match system::open(folder, true).and_then(|handle| handle.sync_all()) {
        Err(cause) if is_absent(&cause) => Ok(()),
        // Some network and FUSE file systems cannot sync a folder.
        Err(cause)
            if matches!(cause.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) =>
        {
            Ok(())
        }
        outcome => outcome.map_err(failed("sync the folder", folder)),
    }
}

/// Removes a file or an empty folder, then the folders within `home` that this leaves empty.
/// Gives the folder that lost an entry, if any did.
pub(super) fn remove<'a>(path: &'a Path, home: &Path) -> Result<Option<&'a Path>> {
    let Some(folder) = path.parent() else { return Ok(None) };
    let lowest = match lock(folder, true).and_then(|_held| fs::remove_file(path)) {
        Ok(()) => folder,
        Err(cause) if is_absent(&cause) => return Ok(None),
        Err(_) if path.is_dir() && !path.is_symlink() => path,
        Err(cause) => return Err(failed("delete the file", path)(cause)),
    };
    Ok(prune(lowest, home))
}

/// Removes `folder` and its parents up to `top` while they are empty, and gives the first that stays.
///
/// A writer's temporary file keeps its folder, and a writer that comes later makes it again.
pub(super) fn prune<'a>(folder: &'a Path, top: &Path) -> Option<&'a Path> {
    // Removing the working directory would strand every relative path, the shell's too.
    let working = std::env::current_dir().ok();
    folder.ancestors().find(|&folder| {
        !folder.starts_with(top)
            || Some(folder) == working.as_deref()
            || fs::remove_dir(folder).is_err()
    })
}
