//! One byte that counts the padding bits, then the booleans, highest bit first.

use super::number::unstorable;
use crate::codec::streams::{Size, sized};
use crate::error::{Error, Result};

/// Multiplying by this moves each of eight bits to, or from, its own byte, in reverse order.
const SPREAD: u64 = 0x8040_2010_0804_0201;

pub(crate) fn stored_len(len: usize) -> usize {
    1 + len.div_ceil(8)
}

pub(crate) fn decode(src: &[u8], size: Size, out: &mut Vec<u8>) -> Result<usize> {
    let bad_padding = || Error::corrupt("the count of padding bits is missing or out of range");
    let (&padding, packed) =
        src.split_first().filter(|(count, _)| **count < 8).ok_or_else(bad_padding)?;
    let bits = packed.len().saturating_mul(8);
    let len = bits.checked_sub(padding.into()).ok_or_else(bad_padding)?;
    size.check(len)?;
    for (eight, &byte) in sized(out, bits)?.as_chunks_mut::<8>().0.iter_mut().zip(packed) {
        *eight = (u64::from(byte).wrapping_mul(SPREAD) >> 7 & 0x0101_0101_0101_0101).to_le_bytes();
    }
    Ok(len)
}

pub(crate) fn encode(src: &[u8], out: &mut Vec<u8>) -> Result<usize> {
    if src.iter().fold(0, |bits, byte| bits | byte) > 1 {
        return Err(unstorable("a value other than 0 and 1 cannot be stored as a bit"));
    }
    let pack = |eight: [u8; 8]| {
        let bits = u64::from_le_bytes(eight.map(|byte| u8::from(byte != 0)));
        (bits.wrapping_mul(SPREAD) >> 56) as u8
    };
    let out = sized(out, stored_len(src.len()))?;
    let (whole, rest) = src.as_chunks::<8>();
    out[0] = ((8 - rest.len()) % 8) as u8;
    out[1..].iter_mut().zip(whole).for_each(|(byte, eight)| *byte = pack(*eight));
    if let Some(last) = out.get_mut(1 + whole.len()) {
        *last = pack(std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)));
    }
    Ok(out.len())
}
