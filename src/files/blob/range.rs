//! Takes a range from memory or from a file, and names the failure of a pinned read.

use std::ops::Range;

use bytes::Bytes;

use crate::error::{Error, ErrorKind, Result};
use crate::store::ReadAt;

/// What the first request asks for: most headers fit, and it costs little more than a byte does.
pub(super) const HEAD_LEN: u64 = 32 << 10;

/// A range that is known to lie within `content`.
pub(in crate::files) fn slice(content: &Bytes, range: Range<u64>) -> Bytes {
    content.slice(range.start as usize..range.end as usize)
}

pub(super) fn read_range(file: &dyn ReadAt, range: Range<u64>) -> Result<Bytes> {
    let mut buffer = Vec::new();
    let len = usize::try_from(range.end - range.start).unwrap_or(usize::MAX);
    buffer.try_reserve_exact(len).map_err(Error::too_large)?;
    buffer.resize(len, 0);
    file.read_at(range.start, &mut buffer)?;
    Ok(buffer.into())
}

pub(super) fn replaced() -> Error {
    let message = "the file was replaced, changed or removed since it was opened; open it again";
    Error::new(ErrorKind::Conflict, message)
}
