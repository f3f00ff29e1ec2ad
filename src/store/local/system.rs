//! What differs between operating systems.

#![allow(unsafe_code)]

pub(super) use self::extras::*;
pub(super) use self::os::*;

#[cfg(unix)]
mod os {
    use std::fs::{File, Metadata};
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
    use std::path::Path;

    use crate::store::direct::Uninit;

    /// Whether a folder can be opened, to lock and to sync it.
    pub const OPENS_FOLDERS: bool = true;

    /// Opens for reading. A FIFO would otherwise wait for its other end.
    pub fn open(path: &Path, follow_link: bool) -> io::Result<File> {
        let link = if follow_link { 0 } else { libc::O_NOFOLLOW };
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY | link).open(path)
    }

    /// The standard library reads only into initialized memory.
    pub fn read_exact_at<'a>(
        file: &File,
        buffer: &'a mut Uninit,
        offset: u64,
    ) -> io::Result<&'a mut [u8]> {
        // macOS refuses a read of 2 GiB or more.
        const MAX_READ: usize = 1 << 30;
        let mut done = 0;
        while done < buffer.len() {
            let at = offset.saturating_add(done as u64).try_into().map_err(io::Error::other)?;
            let rest = &mut buffer[done..];
            let (start, len) = (rest.as_mut_ptr().cast(), rest.len().min(MAX_READ));
            // SAFETY: the call writes at most `len` bytes of `rest`, and the borrow keeps the file open.
            match unsafe { libc::pread(file.as_raw_fd(), start, len, at) } {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                read @ 1.. => done += read as usize,
                _ => match io::Error::last_os_error() {
                    cause if cause.kind() == io::ErrorKind::Interrupted => {}
                    cause => return Err(cause),
                },
            }
        }
        // SAFETY: the reads have covered the buffer.
        Ok(unsafe { buffer.assume_init_mut() })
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

    use crate::store::direct::{Uninit, write_zeros};

    pub const OPENS_FOLDERS: bool = false;

    pub fn open(path: &Path, _follow_link: bool) -> io::Result<File> {
        File::open(path)
            .map_err(|cause| if path.is_dir() { io::ErrorKind::NotFound.into() } else { cause })
    }

    pub fn read_exact_at<'a>(
        file: &File,
        buffer: &'a mut Uninit,
        offset: u64,
    ) -> io::Result<&'a mut [u8]> {
        let (buffer, mut done) = (write_zeros(buffer), 0);
        while done < buffer.len() {
            match file.seek_read(&mut buffer[done..], offset + done as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => done += len,
            }
        }
        Ok(buffer)
    }

    pub fn stamp(facts: &Metadata) -> String {
        format!("{} {} {}", facts.creation_time(), facts.len(), facts.last_write_time())
    }
}

#[cfg(target_os = "linux")]
mod extras {
    use std::ffi::CString;
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::OpenOptionsExt;
    use std::path::Path;

    use libc::{AT_FDCWD, AT_SYMLINK_FOLLOW};

    /// Sends a file on its way to the disk, so that a later sync has less to wait for.
    pub fn start_writeback(file: &File) {
        // SAFETY: the call takes no pointer, and the borrow keeps the descriptor open.
        // It is only a hint: the sync reports any failure.
        unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }

    pub fn create_unnamed(folder: &Path) -> io::Result<File> {
        File::options().read(true).write(true).custom_flags(libc::O_TMPFILE).open(folder)
    }

    /// Gives an unnamed file the last name of `path`, in `folder`. It never replaces another file.
    pub fn link(file: &File, folder: &File, path: &Path) -> io::Result<()> {
        // `self` would be the main thread, which may have ended or have other descriptors.
        let from = CString::new(format!("/proc/thread-self/fd/{}", file.as_raw_fd()))?;
        let to = CString::new(path.file_name().unwrap_or_default().as_bytes())?;
        // SAFETY: both strings end with a NUL and outlive the call, as does the descriptor.
        match unsafe {
            libc::linkat(
                AT_FDCWD,
                from.as_ptr(),
                folder.as_raw_fd(),
                to.as_ptr(),
                AT_SYMLINK_FOLLOW,
            )
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod extras {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn start_writeback(_: &File) {}

    pub fn create_unnamed(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
