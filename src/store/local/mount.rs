//! What kind of file system a file lies on.

use std::fs::{File, Metadata};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::system::{self, FileSystem};

/// Remembers the last device and its kind, since asking is slow on some cluster file systems.
#[derive(Debug, Default)]
pub(super) struct Mounts(AtomicU64);

impl Mounts {
    /// Whether the last file lay on FUSE, or there has been none.
    pub fn may_be_fuse(&self) -> bool {
        matches!(self.0.load(Relaxed) & 3, 0 | 3)
    }

    pub fn kind_of(&self, file: &File, metadata: &Metadata) -> FileSystem {
        let device = system::device(metadata) << 2;
        match self.0.load(Relaxed) ^ device {
            1 => FileSystem::HostOnly,
            2 => FileSystem::Shared,
            3 => FileSystem::Fuse,
            _ => {
                let kind = system::file_system(file);
                self.0.store(device | kind as u64, Relaxed);
                kind
            }
        }
    }
}
