//! What differs between operating systems.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;

pub(super) use self::extras::*;
pub(crate) use self::os::*;

#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum FileSystem {
    /// Only this host can write to it.
    HostOnly = 1,
    /// A network or cluster file system. One that is not known counts as such, which is safe.
    Shared = 2,
    /// Shared too, and it may know an open file only by its path.
    Fuse = 3,
}

/// Syncs with `full`, which on macOS asks the drive to flush. SMB refuses that, and takes a plain
/// `fsync`.
pub(super) fn sync(file: &File, full: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    match full(file) {
        Err(cause) if is_refusal(&cause) => plain_sync(file),
        outcome => outcome,
    }
}

#[cfg(unix)]
mod os {
    use std::fs::{File, Metadata, Permissions};
    use std::io;
    use std::os::fd::{AsRawFd, IntoRawFd};
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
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
        let (mut done, mut was_refused) = (0, false);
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
                    // The file system behind a FUSE mount may want direct reads to be aligned.
                    cause if is_refusal(&cause) && !was_refused => {
                        super::set_direct(file, false);
                        was_refused = true;
                    }
                    cause => return Err(cause),
                },
            }
        }
        // SAFETY: the reads have covered the buffer.
        Ok(unsafe { buffer.assume_init_mut() })
    }

    /// Opens or makes a lock file. NFS locks only what is open for writing, so every user who can
    /// reach the file may write to it.
    pub fn open_lock_file(path: &Path) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        match options.open(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            outcome => return outcome,
        }
        match options.clone().create_new(true).open(path) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => options.open(path),
            made => made.inspect(|file| _ = file.set_permissions(Permissions::from_mode(0o666))),
        }
    }

    /// Closes a file, and reports the failure that dropping it would hide.
    pub fn close(file: File) -> io::Result<()> {
        // SAFETY: the descriptor was the file's own, and is not used again.
        match check(unsafe { libc::close(file.into_raw_fd()) }) {
            // The descriptor is closed all the same.
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => Ok(()),
            outcome => outcome,
        }
    }

    pub fn plain_sync(file: &File) -> io::Result<()> {
        // SAFETY: the call takes no pointer, and the borrow keeps the descriptor open.
        check(unsafe { libc::fsync(file.as_raw_fd()) })
    }

    /// Whether a failure means that the file system lacks the operation.
    pub fn is_refusal(cause: &io::Error) -> bool {
        let codes = [libc::ENOTSUP, libc::EOPNOTSUPP, libc::ENOSYS, libc::ENOTTY, libc::EINVAL];
        cause.raw_os_error().is_some_and(|code| codes.contains(&code))
    }

    pub fn lacks_locks(cause: &io::Error) -> bool {
        is_refusal(cause) || cause.raw_os_error() == Some(libc::ENOLCK)
    }

    /// Copies the mode, the group and the owner, as far as this user and the file system allow.
    pub fn copy_access(old: &Metadata, file: &File) {
        let (mut mode, group) = (old.mode() & 0o777, Some(old.gid()));
        if fchown(file, Some(old.uid()), group).or_else(|_| fchown(file, None, group)).is_err()
            && file.metadata().is_ok_and(|new| new.gid() != old.gid())
        {
            // Another group gets no more than everyone has.
            mode &= 0o707 | (mode & 0o007) << 3;
        }
        _ = file.set_permissions(Permissions::from_mode(mode));
    }

    pub fn device(metadata: &Metadata) -> u64 {
        metadata.dev()
    }

    pub fn open_file_limit() -> u64 {
        let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 1024 };
        // SAFETY: the pointer is to a live value of the right type, which a failure leaves alone.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        limit.rlim_cur as _
    }

    pub(super) fn check(code: libc::c_int) -> io::Result<()> {
        if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Like [`stamp`], but it outlasts a new mode, link or name. A removed file has none.
    pub fn content_stamp(metadata: &Metadata) -> Option<String> {
        let (seconds, nanoseconds) = (metadata.mtime(), metadata.mtime_nsec());
        let stamp = format!("{} {} {seconds}.{nanoseconds}", metadata.ino(), metadata.len());
        (metadata.nlink() > 0).then_some(stamp)
    }

    /// Text that changes when a file is replaced or written to.
    pub fn stamp(metadata: &Metadata) -> String {
        format!(
            "{} {} {}.{}",
            metadata.ino(),
            metadata.len(),
            metadata.ctime(),
            metadata.ctime_nsec()
        )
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

    pub fn open_lock_file(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn close(_: File) -> io::Result<()> {
        Ok(())
    }

    pub fn plain_sync(file: &File) -> io::Result<()> {
        file.sync_all()
    }

    pub fn is_refusal(cause: &io::Error) -> bool {
        cause.kind() == io::ErrorKind::Unsupported
    }

    pub fn lacks_locks(cause: &io::Error) -> bool {
        is_refusal(cause)
    }

    pub fn copy_access(_: &Metadata, _: &File) {}

    pub fn device(_: &Metadata) -> u64 {
        0
    }

    pub fn open_file_limit() -> u64 {
        u64::MAX
    }

    pub fn content_stamp(metadata: &Metadata) -> Option<String> {
        Some(stamp(metadata))
    }

    pub fn stamp(metadata: &Metadata) -> String {
        format!("{} {} {}", metadata.creation_time(), metadata.len(), metadata.last_write_time())
    }
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn describe_file_system(file: &File) -> Option<libc::statfs> {
    use std::os::fd::AsRawFd;
    let mut found = std::mem::MaybeUninit::uninit();
    // SAFETY: the pointer is to a value of the right type, and the borrow keeps the descriptor open.
    os::check(unsafe { libc::fstatfs(file.as_raw_fd(), found.as_mut_ptr()) }).ok()?;
    // SAFETY: the call succeeded, and so filled it.
    Some(unsafe { found.assume_init() })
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

    use super::FileSystem;

    pub fn file_system(file: &File) -> FileSystem {
        const FUSE: u32 = 0x6573_5546;
        const HOST_ONLY: [u32; 11] = [
            0xEF53,      // ext2, ext3 and ext4
            0x5846_5342, // XFS
            0x9123_683E, // Btrfs
            0x2FC1_2FC1, // ZFS
            0xF2F5_2010, // F2FS
            0xCA45_1A4E, // bcachefs
            0x794C_7630, // overlayfs
            0x0102_1994, // tmpfs
            0x8584_58F6, // ramfs
            0x4D44,      // FAT
            0x2011_BAB0, // exFAT
        ];
        match super::describe_file_system(file).map(|found| found.f_type as u32) {
            Some(magic) if HOST_ONLY.contains(&magic) => FileSystem::HostOnly,
            Some(FUSE) => FileSystem::Fuse,
            _ => FileSystem::Shared,
        }
    }

    /// Makes the kernel ask the file system for a file's size and times, whatever it has cached.
    pub fn refresh(file: &File) {
        const FORCE_SYNC: libc::c_int = 0x2000;
        const BASIC_STATS: libc::c_uint = 0x7ff;
        let (flags, mut found) = (libc::AT_EMPTY_PATH | FORCE_SYNC, [0_u64; 32]);
        let (fd, path) = (file.as_raw_fd(), c"".as_ptr());
        // SAFETY: the path ends with a NUL, `found` has the 256 bytes of a `statx`, and the borrow
        // keeps the descriptor open. Old versions of glibc have no wrapper for this call.
        unsafe { libc::syscall(libc::SYS_statx, fd, path, flags, BASIC_STATS, found.as_mut_ptr()) };
    }

    /// Makes the reads of a file from `open` go past the kernel's cache of pages, or through it.
    ///
    /// It is no flag of `open`, which a FUSE server may hand to a disk that takes only aligned reads.
    pub fn set_direct(file: &File, is_direct: bool) {
        let flags = libc::O_NONBLOCK | if is_direct { libc::O_DIRECT } else { 0 };
        // SAFETY: the call takes no pointer, and the borrow keeps the descriptor open.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, flags) };
    }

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
        super::os::check(unsafe {
            libc::linkat(
                AT_FDCWD,
                from.as_ptr(),
                folder.as_raw_fd(),
                to.as_ptr(),
                AT_SYMLINK_FOLLOW,
            )
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod extras {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    use super::FileSystem;

    #[cfg(target_os = "macos")]
    pub fn file_system(file: &File) -> FileSystem {
        const HOST_ONLY: [&[u8]; 4] = [b"apfs\0", b"hfs\0", b"msdos\0", b"exfat\0"];
        let name = super::describe_file_system(file).map(|it| it.f_fstypename.map(|c| c as u8));
        match name.is_some_and(|name| HOST_ONLY.iter().any(|own| name.starts_with(own))) {
            true => FileSystem::HostOnly,
            false => FileSystem::Shared,
        }
    }

    #[cfg(not(target_os = "macos"))]
    pub fn file_system(_: &File) -> FileSystem {
        FileSystem::Shared
    }

    pub fn refresh(_: &File) {}

    pub fn set_direct(_: &File, _: bool) {}

    pub fn start_writeback(_: &File) {}

    pub fn create_unnamed(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
