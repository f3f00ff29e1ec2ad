//! The general-purpose compressors.
//!
//! Whole chunks go into a `Vec` that is reused. Its length is its capacity, so it is never
//! cleared or zeroed again, and each function returns how many of its leading bytes are the result.

pub(crate) mod bz2;
pub(crate) mod deflate;
pub(crate) mod lz4;
pub(crate) mod lzma;
pub(crate) mod lzw;
#[cfg(feature = "pcodec")]
pub(crate) mod pcodec;
mod scratch;
pub(crate) mod zstd;

use scratch::damaged;
pub(crate) use scratch::{Size, sized};

use crate::error::Result;

/// What is left of pcodec without its feature.
#[cfg(not(feature = "pcodec"))]
pub(crate) mod pcodec {
    use super::Size;
    use crate::dtype::DataType;
    use crate::error::{Error, Result};
    use crate::metadata::PcodecSettings;

    pub(crate) fn missing() -> Error {
        Error::unsupported("this build lacks it").advise("turn on hyperslab's feature `pcodec`")
    }

    pub(crate) fn decode(_: &[u8], _: Size, _: &mut Vec<u8>) -> Result<usize> {
        Err(missing())
    }

    pub(crate) fn encode(
        _: &[u8],
        _: Option<&DataType>,
        _: &PcodecSettings,
        _: &mut Vec<u8>,
    ) -> Result<usize> {
        Err(missing())
    }
}

/// The state that one thread's compressors keep between chunks.
#[derive(Default)]
pub(crate) struct Contexts {
    pub deflate: deflate::Context,
    pub zstd: zstd::Context,
}

/// Decoders for a stream of known size. Each fills `out` exactly, or fails.
impl Contexts {
    pub(crate) fn lz4_block(&mut self, src: &[u8], out: &mut [u8]) -> Result<()> {
        lz4::block(src, out, out.len())
    }

    /// Fills only the first `needed` bytes of `out`.
    pub(crate) fn lz4_block_prefix(
        &mut self,
        src: &[u8],
        out: &mut [u8],
        needed: usize,
    ) -> Result<()> {
        lz4::block(src, out, needed)
    }

    pub(crate) fn zlib(&mut self, src: &[u8], out: &mut [u8]) -> Result<()> {
        self.deflate.fill(src, out)
    }

    pub(crate) fn zstd(&mut self, src: &[u8], out: &mut [u8]) -> Result<()> {
        self.zstd.fill(src, out)
    }

    pub(crate) fn snappy(&mut self, src: &[u8], out: &mut [u8]) -> Result<()> {
        let len = snap::raw::Decoder::new().decompress(src, out).map_err(damaged)?;
        Size::Exact(out.len()).check(len)
    }
}
