//! The calls into c-blosc and liblz4 that frames need.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};

use super::frame::{HEADER_LEN, Shuffle};
use crate::error::{Error, Result};

// blosc-src builds and links this decoder, but its bindings leave it out.
unsafe extern "C" {
    fn blosclz_decompress(from: *const c_void, len: c_int, to: *mut c_void, max: c_int) -> c_int;
}

/// Never more than the slice holds. Frames are too short for it to be less.
fn c_len(bytes: &[u8]) -> c_int {
    c_int::try_from(bytes.len()).unwrap_or(c_int::MAX)
}

/// Decodes a blosclz stream that fills `out` exactly.
pub(super) fn blosclz_decode(stream: &[u8], out: &mut [u8]) -> Result<()> {
    let (len, max) = (c_len(stream), c_len(out));
    // SAFETY: each length is within its slice, and the decoder keeps to both on damaged input.
    let written =
        unsafe { blosclz_decompress(stream.as_ptr().cast(), len, out.as_mut_ptr().cast(), max) };
    if usize::try_from(written) != Ok(out.len()) {
        return Err(Error::corrupt(format_args!("blosclz does not decode to {max} bytes")));
    }
    Ok(())
}

/// Writes an LZ4 block and gives its length, or `None` if it does not fit `out`.
pub(super) fn lz4_encode(data: &[u8], out: &mut [u8], acceleration: c_int) -> Option<usize> {
    let (len, max) = (c_len(data), c_len(out));
    let (from, to) = (data.as_ptr().cast(), out.as_mut_ptr().cast());
    // SAFETY: each length is within its slice, and the borrows rule out overlap.
    let written = unsafe { lz4_sys::LZ4_compress_fast(from, to, len, max, acceleration) };
    usize::try_from(written).ok().filter(|&written| written > 0)
}

/// What c-blosc is asked to write. It prints to standard error unless the level is 0 to 9.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub codec: &'static CStr,
    pub level: u8,
    pub shuffle: Shuffle,
    pub item_size: usize,
    /// 0 leaves the choice to c-blosc.
    pub block_len: usize,
}

/// Has c-blosc write a whole frame, and gives its length.
pub(super) fn compress(request: Request, data: &[u8], out: &mut [u8]) -> Result<usize> {
    let Request { codec, level, shuffle, item_size, block_len } = request;
    let out = &mut out[..data.len() + HEADER_LEN];
    let shuffle = match shuffle {
        Shuffle::None => 0,
        Shuffle::Byte => 1,
        Shuffle::Bit => 2,
    };
    // SAFETY: each length is that of its slice, and `codec` ends with a NUL. With one thread, this
    // function shares no state with other calls.
    let written = unsafe {
        blosc_src::blosc_compress_ctx(
            level.into(),
            shuffle,
            item_size,
            data.len(),
            data.as_ptr().cast(),
            out.as_mut_ptr().cast(),
            out.len(),
            codec.as_ptr(),
            block_len,
            1,
        )
    };
    let len = usize::try_from(written).ok().filter(|&len| len > 0);
    len.ok_or_else(|| Error::invalid(format_args!("Blosc failed to compress, with code {written}")))
}

/// Decodes a well-formed frame with c-blosc.
#[cfg(test)]
pub(super) fn decompress(frame: &[u8], len: usize) -> Vec<u8> {
    let mut out = vec![0_u8; len];
    let (from, to) = (frame.as_ptr().cast(), out.as_mut_ptr().cast());
    let mut claimed = 0;
    // SAFETY: the first call checks the header against the frame's length; `out` has `len` bytes.
    unsafe {
        assert_eq!(blosc_src::blosc_cbuffer_validate(from, frame.len(), &raw mut claimed), 0);
        assert_eq!(blosc_src::blosc_decompress_ctx(from, to, len, 1), len as c_int);
    }
    out
}
