//! Output buffers that grow with the data that really comes out, up to the size that is expected.

use std::io::{self, Read};

use crate::error::{Error, Result};

/// How many bytes a decoder must give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Exact(usize),
    AtMost(usize),
}

impl Size {
    /// The limit on a decoded chunk.
    pub(crate) const LIMIT: usize = 1 << 31;

    pub(crate) fn max(self) -> usize {
        let (Size::Exact(len) | Size::AtMost(len)) = self;
        len
    }

    pub(crate) fn map(self, change: impl FnOnce(usize) -> usize) -> Size {
        match self {
            Size::Exact(len) => Size::Exact(change(len)),
            Size::AtMost(len) => Size::AtMost(change(len)),
        }
    }

    pub(crate) fn check(self, len: usize) -> Result<()> {
        match self {
            Size::Exact(expected) if len != expected => Err(Error::corrupt(format_args!(
                "the data decodes to {len} bytes, but {expected} are expected"
            ))),
            Size::AtMost(max) if len > max => Err(self.exceeded()),
            _ => Ok(()),
        }
    }

    pub(super) fn exceeded(self) -> Error {
        match self {
            Size::AtMost(Size::LIMIT..) => {
                Error::too_large("the data decodes to more than the limit of 2 GiB for a chunk")
            }
            _ => Error::corrupt(format_args!(
                "the data decodes to more than the {} bytes that are expected",
                self.max()
            )),
        }
    }

    /// The capacity to start with for `stored_len` compressed bytes. It holds nearly every real chunk,
    /// yet follows the bytes at hand and not what the metadata claims.
    pub(super) fn initial_capacity(self, stored_len: usize) -> usize {
        let (ratio, least) = if self.max() < Size::LIMIT { (64, 1 << 22) } else { (4, 1 << 16) };
        stored_len.saturating_mul(ratio).max(least).min(self.max())
    }
}

fn out_of_memory(len: usize) -> Error {
    Error::too_large(format_args!("there is not enough memory for a chunk of {len} bytes"))
}

/// The first `len` bytes of `buffer`, with any content.
pub(crate) fn sized(buffer: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    if buffer.capacity() < len {
        *buffer = Vec::new();
        // Fresh zeroed pages cost nothing until they are written.
        *buffer = bytemuck::allocation::try_zeroed_vec(len).map_err(|()| out_of_memory(len))?;
    } else if buffer.len() < len {
        buffer.resize(len, 0);
    }
    Ok(&mut buffer[..len])
}

/// Calls `produce` with free space until it says that it has ended, and returns the total length.
/// `produce` returns how many bytes it wrote, and whether those were the last.
pub(super) fn collect(
    stored_len: usize,
    size: Size,
    out: &mut Vec<u8>,
    mut produce: impl FnMut(&mut [u8]) -> Result<(usize, bool)>,
) -> Result<usize> {
    // One spare byte lets a stream reach its end mark, or show that it is too long.
    let max_len = size.max().saturating_add(1);
    sized(out, size.initial_capacity(stored_len) + 1)?;
    let mut len = 0;
    loop {
        if len == out.len() {
            let grown = len.saturating_mul(2).min(max_len);
            out.try_reserve_exact(grown - len).map_err(|_| out_of_memory(grown))?;
            out.resize(grown, 0);
        }
        let end = out.len().min(max_len);
        let (written, ended) = produce(&mut out[len..end])?;
        len += written;
        if len == max_len {
            return Err(size.exceeded());
        }
        if ended {
            return Ok(len);
        }
    }
}

/// Collects all that `decoder` gives.
pub(super) fn read_all(
    mut decoder: impl Read,
    stored_len: usize,
    size: Size,
    out: &mut Vec<u8>,
) -> Result<usize> {
    collect(stored_len, size, out, |free| {
        let written = decoder.read(free).map_err(read_error)?;
        Ok((written, written == 0))
    })
}

pub(super) fn read_error(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => cut_short(),
        io::ErrorKind::OutOfMemory => Error::too_large(cause),
        _ => damaged(cause),
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("the data is damaged ({cause})"))
}

pub(super) fn cut_short() -> Error {
    Error::corrupt("the data is cut short")
}

pub(super) fn cannot_compress(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format_args!("cannot compress the chunk: {cause}"))
}
