//! Making, syncing and pruning folders.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::errors::{failed, is_absent};
use super::lock::{LOCK_FILE, Locking, Locks};
use super::system;
use crate::error::Result;

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Makes `folder` and its missing parents, but not `beneath`. It keeps the highest of them in `top`.
pub(super) fn make(
    folder: &Path,
    beneath: Option<&Path>,
    top: &mut Option<PathBuf>,
) -> io::Result<()> {
    if Some(folder) == beneath {
        return Err(io::ErrorKind::NotFound.into());
    }
    let mut outcome = fs::create_dir(folder);
    if let (Err(cause), Some(above)) = (&outcome, folder.parent())
        && cause.kind() == io::ErrorKind::NotFound
    {
        outcome = make(above, beneath, top).and_then(|()| fs::create_dir(folder));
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

/// Makes a folder's entries survive a power cut.
pub(super) fn sync(folder: &Path) -> Result<()> {
    if !system::OPENS_FOLDERS {
        return Ok(());
    }
    match system::open(folder, true).and_then(|handle| system::sync(&handle, fs::File::sync_all)) {
        // Some network and FUSE file systems cannot sync a folder.
        Err(cause) if is_absent(&cause) || system::is_refusal(&cause) => Ok(()),
        outcome => outcome.map_err(failed("sync the folder", folder)),
    }
}

/// Removes a file or an empty folder, then the folders within `home` that this leaves empty.
/// Gives the folder that lost an entry, if any did.
pub(super) fn remove<'a>(path: &'a Path, home: &Path, locks: &Locks) -> Result<Option<&'a Path>> {
    let Some(folder) = path.parent() else { return Ok(None) };
    // Deleting needs an array to itself, and so makes no lock file that would keep the folder.
    let removed = match locks.lock_on_host(folder, locks.timeout) {
        Ok(Locking::Busy) => return Err(locks.timed_out(folder)),
        lock => lock.and_then(|_held| fs::remove_file(path)),
    };
    let lowest = match removed {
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
        !folder.starts_with(top) || Some(folder) == working.as_deref() || !remove_if_empty(folder)
    })
}

/// A lock file alone is not in use, since whoever locks it has a temporary file beside it.
fn remove_if_empty(folder: &Path) -> bool {
    let lock_file = folder.join(LOCK_FILE);
    if lock_file.exists() && fs::read_dir(folder).is_ok_and(|mut found| found.nth(1).is_none()) {
        _ = fs::remove_file(lock_file);
    }
    fs::remove_dir(folder).is_ok()
}
