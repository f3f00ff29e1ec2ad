//! bzip2 streams, one or several.

use std::io::Read;

use bzip2::bufread::{BzEncoder, MultiBzDecoder};

use super::scratch::{Size, cannot_compress, read_all};
use crate::error::Result;

pub(crate) fn decode(src: &[u8], size: Size, out: &mut Vec<u8>) -> Result<usize> {
    read_all(MultiBzDecoder::new(src), src.len(), size, out)
}

/// `level` is from 1 to 9.
pub(crate) fn encode(src: &[u8], level: i32, out: &mut Vec<u8>) -> Result<usize> {
    out.clear();
    let level = bzip2::Compression::new(level.unsigned_abs());
    BzEncoder::new(src, level).read_to_end(out).map_err(cannot_compress)
}
