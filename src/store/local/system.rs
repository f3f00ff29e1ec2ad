//! What differs between operating systems.

#![allow(unsafe_code)]

use std::fs::File;

pub(super) use self::os::*;

#[cfg(unix)]
mod os {
    use std::fs::{File, Metadata};
    use std::io;
    use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
    use std::path::Path;

    /// Whether a folder can be opened, to lock and to sync it.
    pub const OPENS_FOLDERS: bool = true;

    /// Opens for reading. A FIFO would otherwise wait for its other end.
    pub fn open(path: &Path, follow_link: bool) -> io::Result<File> {
        let link = if follow_link { 0 } else { libc::O_NOFOLLOW };
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY | link).open(path)
    }

    pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        file.read_exact_at(buffer, offset)
    }

    /// Text that changes when a file is replaced or written to.
    pub fn stamp(facts: &Metadata) -> String {
        format!("{} {} {}.{}", facts.ino(), facts.len(), facts.ctime(), facts.ctime_nsec())
    }
}

#[cfg(windows)]
mod os {
    use std::fs::{File, Metadata};
    use std::io;
    use std::os::windows::fs::{FileExt, MetadataExt};
    use std::path::Path;

    pub const OPENS_FOLDERS: bool = false;

    pub fn open(path: &Path, _follow_link: bool) -> io::Result<File> {
        File::open(path)
            .map_err(|cause| if path.is_dir() { io::ErrorKind::NotFound.into() } else { cause })
    }

    pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < buffer.len() {
            match file.seek_read(&mut buffer[done..], offset + done as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => done += len,
            }
        }
        Ok(())
    }

    pub fn stamp(facts: &Metadata) -> String {
        format!("{} {} {}", facts.creation_time(), facts.len(), facts.last_write_time())
    }
}

/// Sends a file on its way to the disk, so that a later sync has less to wait for.
#[cfg(target_os = "linux")]
pub(super) fn start_writeback(file: &File) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes no pointer, and the borrow keeps the descriptor open.
    // It is only a hint: the sync reports any failure.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start_writeback(_: &File) {}
