"""Zips that Python's `zipfile` cannot write, or only slowly."""

import io
import zipfile
import zlib

MIB = 1 << 20


def deflated(start, mebibytes):
    """A raw deflate stream of `start` and then zeros, made by repeating a block."""

    def block(data):
        deflate = zlib.compressobj(wbits=-15)
        return deflate.compress(data) + deflate.flush(zlib.Z_FULL_FLUSH)

    return block(start) + block(bytes(MIB)) * mebibytes + b"\x03\x00"


def zipped(members, name, stream, size, crc=0, method=zipfile.ZIP_DEFLATED):
    """A zip whose last member is the compressed `stream`, and claims to hold `size` bytes."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for other, content in members.items():
            archive.writestr(other, content)
        archive.writestr(name, stream)
        # The directory is written from this as the archive closes.
        member = archive.getinfo(name)
        member.compress_type, member.file_size, member.CRC = method, size, crc
    return file.getvalue()
