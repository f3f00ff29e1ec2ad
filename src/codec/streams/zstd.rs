//! Zstandard frames, one or several, with or without their size.

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{
    self, CCtx, CParameter, DCtx, ErrorCode, InBuffer, OutBuffer, ResetDirective,
};

use super::scratch::{Size, cannot_compress, cut_short, damaged, sized};
use crate::error::{Error, Result};

/// A frame is decoded in blocks of this size, so a prefix may cost one more.
const BLOCK: usize = 128 << 10;

#[derive(Default)]
pub(crate) struct Context {
    decoder: Option<DCtx<'static>>,
    encoder: Option<CCtx<'static>>,
}

impl Context {
    /// Decodes frames of exactly `out.len()` bytes.
    pub(super) fn fill(&mut self, src: &[u8], out: &mut [u8]) -> Result<()> {
        let size = Size::Exact(out.len());
        size.check(self.attempt(src, out)?.ok_or_else(|| size.exceeded())?)
    }

    /// Decodes all, or at least `needed` bytes, and returns how many that is.
    pub(crate) fn decode(
        &mut self,
        src: &[u8],
        size: Size,
        needed: Option<usize>,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        let mut len = size.initial_capacity(src.len()).max(out.len().min(size.max()));
        if let Some(needed) = needed.filter(|&needed| needed <= len && can_stop(src, size, needed))
            && self.prefix(src, sized(out, needed)?)?
        {
            return Ok(needed);
        }
        // Starting again with a larger buffer costs a third more at worst, and only until the buffer has
        // grown. Streaming would copy every byte, and allocate whatever window the frame names.
        loop {
            match self.attempt(src, sized(out, len)?)? {
                Some(written) => return size.check(written).map(|()| written),
                None if len == size.max() => return Err(size.exceeded()),
                None => len = len.saturating_mul(4).min(size.max()),
            }
        }
    }

    /// Writes one frame that states its size.
    pub(crate) fn encode(
        &mut self,
        src: &[u8],
        level: i32,
        checksum: bool,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        let encoder = get_or_create(&mut self.encoder, CCtx::try_create)?;
        let free = sized(out, zstd_safe::compress_bound(src.len()))?;
        let mut compress = || {
            encoder.reset(ResetDirective::SessionOnly)?;
            encoder.set_parameter(CParameter::CompressionLevel(level))?;
            encoder.set_parameter(CParameter::ChecksumFlag(checksum))?;
            encoder.compress2(free, src)
        };
        compress().map_err(|code| cannot_compress(zstd_safe::get_error_name(code)))
    }

    /// Frees the state that holds more than `limit` bytes.
    pub(crate) fn trim(&mut self, limit: usize) {
        self.decoder.take_if(|decoder| decoder.sizeof() > limit);
        self.encoder.take_if(|encoder| encoder.sizeof() > limit);
    }

    /// None if `out` is too small.
    fn attempt(&mut self, src: &[u8], out: &mut [u8]) -> Result<Option<usize>> {
        let is = |code: ErrorCode, kind: ZSTD_ErrorCode| code.wrapping_neg() == kind as usize;
        match get_or_create(&mut self.decoder, DCtx::try_create)?.decompress(out, src) {
            Ok(written) => Ok(Some(written)),
            Err(code) if is(code, ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall) => Ok(None),
            Err(code) if is(code, ZSTD_ErrorCode::ZSTD_error_srcSize_wrong) => Err(cut_short()),
            Err(code) => Err(damaged(zstd_safe::get_error_name(code))),
        }
    }

    /// Whether the frame's first bytes filled `out`. If not, decoding it all tells why.
    fn prefix(&mut self, src: &[u8], out: &mut [u8]) -> Result<bool> {
        let decoder = get_or_create(&mut self.decoder, DCtx::try_create)?;
        let needed = out.len();
        let mut output = OutBuffer::around(out);
        let decoded = decoder.decompress_stream(&mut output, &mut InBuffer::around(src));
        let reset = decoder.reset(ResetDirective::SessionOnly);
        Ok(decoded.is_ok() && reset.is_ok() && output.pos() == needed)
    }
}

/// Whether stopping after `needed` bytes saves work, and skips no check: `src` must be one whole
/// frame that states the right size and has no checksum.
fn can_stop(src: &[u8], size: Size, needed: usize) -> bool {
    const CHECKSUM_FLAG: u8 = 1 << 2;
    let Size::Exact(len) = size else { return false };
    needed.saturating_add(BLOCK) < len / 4 * 3
        && src.get(4).is_some_and(|descriptor| descriptor & CHECKSUM_FLAG == 0)
        && zstd_safe::get_frame_content_size(src).is_ok_and(|stated| stated == Some(len as u64))
        && zstd_safe::find_frame_compressed_size(src) == Ok(src.len())
}

fn get_or_create<T>(slot: &mut Option<T>, create: fn() -> Option<T>) -> Result<&mut T> {
    if slot.is_none() {
        *slot = create();
    }
    slot.as_mut().ok_or_else(|| Error::too_large("there is not enough memory for zstd"))
}
