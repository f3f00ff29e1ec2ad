//! Deflate streams: bare, in zlib's wrapper and in gzip's.

use zlib_rs::{Deflate, DeflateFlush, Inflate, InflateFlush, Status};

use super::scratch::{Size, cannot_compress, collect, cut_short, damaged, sized};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wrapper {
    None,
    Zlib,
    Gzip,
}

impl Wrapper {
    /// zlib's way to name a wrapper: whether there is one, and 16 more window bits for gzip.
    fn arguments(self) -> (bool, u8) {
        (self != Wrapper::None, if self == Wrapper::Gzip { 15 + 16 } else { 15 })
    }
}

#[derive(Default)]
pub(crate) struct Context {
    inflate: Option<Inflate>,
    deflate: Option<(Wrapper, i32, Deflate)>,
}

impl Context {
    /// Decodes a zlib stream of exactly `out.len()` bytes.
    pub(super) fn fill(&mut self, mut src: &[u8], out: &mut [u8]) -> Result<()> {
        let size = Size::Exact(out.len());
        match advance(self.start(Wrapper::Zlib), &mut src, out)? {
            (written, true) => size.check(written),
            _ if src.is_empty() => Err(cut_short()),
            _ => Err(size.exceeded()),
        }
    }

    /// Follows Python: gzip members may be joined and padded with zeros, and bytes after any other
    /// stream are ignored.
    pub(crate) fn decode(
        &mut self,
        mut src: &[u8],
        wrapper: Wrapper,
        size: Size,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        let inflate = self.start(wrapper);
        collect(src.len(), size, out, |free| {
            let (written, ended) = advance(inflate, &mut src, free)?;
            if ended && wrapper == Wrapper::Gzip {
                src = &src[src.iter().take_while(|&&byte| byte == 0).count()..];
                if !src.is_empty() {
                    *inflate = new_inflate(wrapper);
                    return Ok((written, false));
                }
            }
            Ok((written, ended))
        })
    }

    /// `level` is from -1 to 9.
    pub(crate) fn encode(
        &mut self,
        src: &[u8],
        wrapper: Wrapper,
        level: i32,
        out: &mut Vec<u8>,
    ) -> Result<usize> {
        self.deflate.take_if(|kept| (kept.0, kept.1) != (wrapper, level));
        let (_, _, deflate) = self.deflate.get_or_insert_with(|| {
            let (wrapped, window_bits) = wrapper.arguments();
            (wrapper, level, Deflate::new(level, wrapped, window_bits))
        });
        deflate.reset();
        // The bound allows for zlib's wrapper, and gzip's is 12 bytes longer.
        let free = sized(out, zlib_rs::compress_bound(src.len()) + 12)?;
        match deflate.compress(src, free, DeflateFlush::Finish) {
            Ok(Status::StreamEnd) => Ok(deflate.total_out() as usize),
            Ok(_) => Err(cannot_compress("it is too long")),
            Err(cause) => Err(cannot_compress(cause.as_str())),
        }
    }

    fn start(&mut self, wrapper: Wrapper) -> &mut Inflate {
        match &mut self.inflate {
            // A reset cannot ask for gzip.
            Some(inflate) if wrapper != Wrapper::Gzip => inflate.reset(wrapper == Wrapper::Zlib),
            other => *other = None,
        }
        self.inflate.get_or_insert_with(|| new_inflate(wrapper))
    }
}

fn new_inflate(wrapper: Wrapper) -> Inflate {
    let (wrapped, window_bits) = wrapper.arguments();
    Inflate::new(wrapped, window_bits)
}

/// Inflates until `free` is full or the stream ends. Returns the bytes written and whether it ended.
fn advance(inflate: &mut Inflate, src: &mut &[u8], free: &mut [u8]) -> Result<(usize, bool)> {
    let (read_before, written_before) = (inflate.total_in(), inflate.total_out());
    let status = inflate
        .decompress(src, free, InflateFlush::Finish)
        .map_err(|cause| damaged(inflate.error_message().unwrap_or(cause.as_str())))?;
    *src = &src[(inflate.total_in() - read_before) as usize..];
    let written = (inflate.total_out() - written_before) as usize;
    let ended = status == Status::StreamEnd;
    if !ended && written < free.len() {
        return Err(cut_short());
    }
    Ok((written, ended))
}
