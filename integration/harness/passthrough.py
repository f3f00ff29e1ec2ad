"""A FUSE file system that shows a folder as one host of a cluster sees it.

`passthrough.py FOLDER MOUNT CACHING` serves until it is terminated. As on Lustre, a lock on a file
holds across mounts, and a lock on a folder within one. Two files beside FOLDER ask for NFS's
faults: while `full` exists, closing a written file loses it, and each read of a chunk fails as
stale and shortens `stale` by one byte, until that is empty. A third, `unaligned`, has one read
refused in the same way for each of its bytes, as a disk refuses a direct one.
"""

import errno
import fcntl
import os
import sys
from pathlib import Path

import mfusepy

CACHING: dict[str, dict[str, int]] = {
    "direct": {"attr_timeout": 0, "entry_timeout": 0, "direct_io": True},
    # libfuse's defaults: attributes are kept for a second, and pages until the next open.
    "cached": {},
    # Attributes that expired in the middle of a test would take the pages with them.
    "kept": {"kernel_cache": True, "attr_timeout": 3600, "entry_timeout": 3600},
}


class Passthrough:
    """The operations, under the names that libfuse gives them."""

    use_ns = True

    def __init__(self, folder: Path) -> None:
        self.root = str(folder)
        self.full = folder.with_name("full")
        self.faults = {
            folder.with_name("stale"): errno.ESTALE,
            folder.with_name("unaligned"): errno.EINVAL,
        }

    def getattr(self, path: str, fh: int | None = None) -> dict[str, int]:
        found = os.fstat(fh) if fh else os.lstat(self.root + path)
        plain = ("st_mode", "st_nlink", "st_uid", "st_gid", "st_size")
        times = ("st_atime", "st_mtime", "st_ctime")
        return {name: getattr(found, name) for name in plain} | {
            name: getattr(found, f"{name}_ns") for name in times
        }

    def readdir(self, path: str, _fh: int) -> list[str]:
        return [".", "..", *(found.name for found in Path(self.root + path).iterdir())]

    def mkdir(self, path: str, mode: int) -> None:
        Path(self.root + path).mkdir(mode)

    def rmdir(self, path: str) -> None:
        Path(self.root + path).rmdir()

    def unlink(self, path: str) -> None:
        Path(self.root + path).unlink()

    def rename(self, old: str, new: str) -> None:
        Path(self.root + old).rename(self.root + new)

    def chmod(self, path: str, mode: int) -> None:
        Path(self.root + path).chmod(mode)

    def open(self, path: str, flags: int) -> int:
        return os.open(self.root + path, flags)

    def create(self, path: str, mode: int, flags: int) -> int:
        return os.open(self.root + path, flags, mode)

    def read(self, path: str | None, size: int, offset: int, fh: int) -> bytes:
        for fault, code in self.faults.items():
            if path and path[-1].isdigit() and fault.exists() and fault.stat().st_size:
                os.truncate(fault, fault.stat().st_size - 1)
                raise OSError(code, fault.name)
        return os.pread(fh, size, offset)

    def write(self, _path: str, data: bytes, offset: int, fh: int) -> int:
        return os.pwrite(fh, data, offset)

    def flush(self, _path: str, fh: int) -> None:
        if self.full.exists() and fcntl.fcntl(fh, fcntl.F_GETFL) & os.O_WRONLY:
            os.ftruncate(fh, 0)
            raise OSError(errno.EDQUOT, "the quota is full")

    def release(self, _path: str, fh: int) -> None:
        os.close(fh)

    def flock(self, _path: str, fh: int, operation: int) -> None:
        fcntl.flock(fh, operation)


if __name__ == "__main__":
    folder, mount, caching = sys.argv[1:]
    caches = CACHING[caching]
    try:
        mfusepy.FUSE(Passthrough(Path(folder)), mount, foreground=True, nothreads=True, **caches)
    except RuntimeError as status:
        # libfuse gives 8 when a signal has ended it, and has printed any other cause.
        sys.exit(0 if status.args == (8,) else 1)
