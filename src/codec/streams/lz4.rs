//! LZ4 blocks, bare or behind their decoded size as numcodecs stores them.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

use super::scratch::{Size, cut_short, damaged, sized};
use crate::error::{Error, Result};

// lz4-sys builds and links this function, but does not declare it.
unsafe extern "C" {
    fn LZ4_decompress_safe_partial(
        src: *const c_char,
        dst: *mut c_char,
        src_len: c_int,
        target_len: c_int,
        dst_len: c_int,
    ) -> c_int;
}

const HEADER: usize = 4;
/// No byte of a block stands for more decoded bytes than this.
const MAX_RATIO: usize = 255;
const MAX_INPUT: usize = 0x7E00_0000;

/// Decodes the first `needed` bytes of a block that decodes to `out.len()` bytes.
pub(super) fn block(src: &[u8], out: &mut [u8], needed: usize) -> Result<()> {
    let (Ok(src_len), Ok(out_len)) = (c_int::try_from(src.len()), c_int::try_from(out.len()))
    else {
        return Err(damaged("an LZ4 block is too long"));
    };
    let target = c_int::try_from(needed).map_or(out_len, |needed| needed.min(out_len));
    if target < out_len {
        // liblz4 lets a match at distance 0 pass. The whole decoder writes zeros for it, but the
        // partial one would leave the bytes of an earlier chunk.
        out[..needed].fill(0);
    }
    let (from, to) = (src.as_ptr().cast(), out.as_mut_ptr().cast());
    // SAFETY: each length is that of its slice, and the borrows rule out overlap. Both decoders
    // stay within those lengths whatever `src` holds.
    let written = unsafe {
        if target == out_len {
            lz4_sys::LZ4_decompress_safe(from, to, src_len, out_len)
        } else {
            LZ4_decompress_safe_partial(from, to, src_len, target, out_len)
        }
    };
    match usize::try_from(written) {
        Ok(_) if written >= target => Ok(()),
        Ok(written) => Size::Exact(out.len()).check(written),
        Err(_) => Err(damaged("an LZ4 block is malformed or too long")),
    }
}

/// Decodes the first `needed` bytes, or all, and returns how many that is.
pub(crate) fn decode(
    src: &[u8],
    size: Size,
    needed: Option<usize>,
    out: &mut Vec<u8>,
) -> Result<usize> {
    let (header, body) = src.split_first_chunk::<HEADER>().ok_or_else(cut_short)?;
    let len = u32::from_le_bytes(*header) as usize;
    size.check(len)?;
    if len / MAX_RATIO > body.len() {
        return Err(cut_short());
    }
    let needed = needed.map_or(len, |needed| needed.min(len));
    block(body, sized(out, len)?, needed)?;
    Ok(needed)
}

pub(crate) fn encode(src: &[u8], acceleration: i32, out: &mut Vec<u8>) -> Result<usize> {
    let too_large = || Error::too_large(format_args!("a chunk can have at most {MAX_INPUT} bytes"));
    if src.len() > MAX_INPUT {
        return Err(too_large());
    }
    let bound = src.len() + src.len() / MAX_RATIO + 16;
    let (header, body) = sized(out, HEADER + bound)?.split_at_mut(HEADER);
    header.copy_from_slice(&(src.len() as u32).to_le_bytes());
    let (from, to) = (src.as_ptr().cast(), body.as_mut_ptr().cast());
    // SAFETY: each length is that of its slice, and fits a C int since the input is at most
    // `MAX_INPUT` bytes. The borrows rule out overlap, and liblz4 clamps the acceleration.
    let written = unsafe {
        lz4_sys::LZ4_compress_fast(from, to, src.len() as c_int, bound as c_int, acceleration)
    };
    if written > 0 { Ok(HEADER + written as usize) } else { Err(too_large()) }
}
