//! Walking a tree of folders that others may be changing.

use std::fs::{self, ReadDir};
use std::io;
use std::path::{Path, PathBuf};

use super::errors::{failed, is_absent};
use super::lock::LOCK_FILE;
use super::staged::is_temporary;
use crate::error::Result;
use crate::store::{Entry, List, join, split};

pub(super) struct Walk {
    request: List,
    start: Option<(PathBuf, String)>,
    open: Vec<Level>,
}

struct Level {
    entries: ReadDir,
    key: String,
    /// With links resolved, to recognise one that leads back.
    path: PathBuf,
    empty: bool,
}

impl Walk {
    pub fn new(path: PathBuf, key: &str, request: List) -> Walk {
        Walk { request, start: Some((path, key.to_owned())), open: Vec::new() }
    }

    /// The next `len` entries. Fewer mean that the walk is over.
    pub fn next_page(&mut self, len: usize) -> Result<Vec<Entry>> {
        let mut page = Vec::new();
        if let Some((path, key)) = self.start.take() {
            if self.request.for_removal && path.is_symlink() && path.is_dir() {
                return Ok(vec![Entry::object(key, 0)]);
            }
            if let Some(real) = present(path.canonicalize(), &path)? {
                self.enter(real, key)?;
            }
        }
        while page.len() < len
            && let Some(level) = self.open.last_mut()
        {
            let found = level.entries.next().transpose();
            let Some(found) = present(found, &level.path)?.flatten() else {
                let left = self.open.pop().filter(|level| level.empty && self.request.for_removal);
                page.extend(left.map(|level| Entry::object(level.key, 0)));
                continue;
            };
            if found.file_name() == LOCK_FILE {
                continue;
            }
            level.empty = false;
            // No key can name a file whose name is not UTF-8.
            if let Some(name) = found.file_name().to_str() {
                let key = join(&level.key, name);
                page.extend(self.visit(&found, key)?);
            }
        }
        Ok(page)
    }

    fn enter(&mut self, path: PathBuf, key: String) -> Result<()> {
        if let Some(entries) = present(fs::read_dir(&path), &path)? {
            self.open.push(Level { entries, key, path, empty: true });
        }
        Ok(())
    }

    fn visit(&mut self, found: &fs::DirEntry, key: String) -> Result<Option<Entry>> {
        let List { recursive, leftovers, for_removal, .. } = self.request;
        let mut path = found.path();
        let Some(mut metadata) = present(found.metadata(), &path)? else { return Ok(None) };
        // A broken link stays in the listing, so that reading it reports the fault.
        if metadata.is_symlink()
            && !for_removal
            && let Ok(real) = path.canonicalize()
            && let Ok(target) = real.metadata()
        {
            if self.open.iter().any(|level| level.path.starts_with(&real)) {
                return Ok(None);
            }
            (path, metadata) = (real, target);
        }
        if !metadata.is_dir() {
            let wanted = for_removal || is_temporary(split(&key).1) == leftovers;
            Ok(wanted.then(|| Entry::object(key, metadata.len())))
        } else if found.file_name() == "lost+found" && fs::read_dir(&path).is_err() {
            // The root of a volume has one, for root alone. Any other folder may hide a member.
            Ok(None)
        } else if recursive {
            self.enter(path, key).map(|()| None)
        } else {
            Ok((!leftovers).then(|| Entry::folder(key)))
        }
    }
}

/// `None` for what has vanished, or never was.
fn present<T>(outcome: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match outcome {
        Err(cause) if is_absent(&cause) => Ok(None),
        outcome => outcome.map(Some).map_err(failed("list the folder", path)),
    }
}
