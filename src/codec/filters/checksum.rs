//! A little-endian checksum of 32 bits, before or after the data.

use std::ops::Range;

use crate::codec::streams::sized;
use crate::error::{Error, Result};
use crate::metadata::Checksum;

pub(crate) const LEN: usize = 4;

/// Returns where the data lies in `src`.
pub(crate) fn decode(algorithm: Checksum, at_end: bool, src: &[u8]) -> Result<Range<usize>> {
    let (stored, start) = if at_end { (src.last_chunk(), 0) } else { (src.first_chunk(), LEN) };
    let stored =
        stored.ok_or_else(|| Error::corrupt("the data is too short to hold a checksum"))?;
    let data = start..start + src.len() - LEN;
    verify(algorithm, &src[data.clone()], u32::from_le_bytes(*stored))?;
    Ok(data)
}

pub(crate) fn encode(
    algorithm: Checksum,
    at_end: bool,
    src: &[u8],
    out: &mut Vec<u8>,
) -> Result<usize> {
    let (data_start, sum_start) = if at_end { (0, src.len()) } else { (LEN, 0) };
    let out = sized(out, src.len() + LEN)?;
    out[data_start..][..src.len()].copy_from_slice(src);
    out[sum_start..][..LEN].copy_from_slice(&compute(algorithm, src).to_le_bytes());
    Ok(out.len())
}

pub(crate) fn verify(algorithm: Checksum, data: &[u8], stored: u32) -> Result<()> {
    let computed = compute(algorithm, data);
    if computed == stored {
        return Ok(());
    }
    Err(Error::corrupt(format_args!(
        "the data is damaged: its {} checksum is {computed:08x}, but {stored:08x} is stored",
        algorithm.name()
    )))
}

pub(crate) fn compute(algorithm: Checksum, data: &[u8]) -> u32 {
    match algorithm {
        Checksum::Crc32 => crc_fast::crc32_iso_hdlc(data),
        Checksum::Crc32c => crc_fast::crc32_iscsi(data),
        Checksum::Adler32 => zlib_rs::adler32::adler32(1, data),
        Checksum::Fletcher32 => fletcher32(data),
    }
}

/// HDF5's variant: big-endian words, and sums that are zero only if every word is.
fn fletcher32(data: &[u8]) -> u32 {
    let fold = |sum: u64| sum.checked_sub(1).map_or(0, |less| less % 0xffff + 1);
    let (words, odd) = data.as_chunks::<2>();
    let odd = odd.first().map(|&high| [high, 0]);
    let (mut low, mut high) = (0, 0);
    // Neither sum can overflow within a run.
    for run in words.chunks(1 << 20).chain([odd.as_slice()]) {
        for word in run {
            low += u64::from(u16::from_be_bytes(*word));
            high += low;
        }
        (low, high) = (fold(low), fold(high));
    }
    (high << 16 | low) as u32
}
