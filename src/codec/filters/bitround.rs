//! Rounds the mantissas of floats, so that they compress better. Decoding changes nothing.

use super::number::{BATCH, Number, batches, unstorable};
use crate::dtype::Descr;
use crate::error::Result;
use crate::metadata::mantissa_bits;

pub(crate) struct BitRound {
    float: Number,
    mantissa_bits: u32,
    dropped_bits: u32,
}

impl BitRound {
    /// None if there is nothing to round: the items are not floats, or they keep every bit.
    pub(crate) fn new(items: &Descr, keep_bits: u32) -> Option<BitRound> {
        let float = Number::new(items).filter(|number| number.is_float())?;
        let mantissa_bits = mantissa_bits(&items.data_type)?;
        let dropped_bits = mantissa_bits.checked_sub(keep_bits).filter(|&bits| bits > 0)?;
        Some(BitRound { float, mantissa_bits, dropped_bits })
    }

    pub(crate) fn encode(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
        let &BitRound { float, mantissa_bits, dropped_bits } = self;
        let magnitude = u64::MAX >> (65 - 8 * float.size);
        let infinity = magnitude >> mantissa_bits << mantissa_bits;
        let below_half = (1 << (dropped_bits - 1)) - 1;
        let mut patterns = [0; BATCH];
        for (src, dst, count) in batches((float, src), (float, dst)) {
            float.load_ints(src, &mut patterns);
            for (index, pattern) in patterns[..count].iter_mut().enumerate() {
                let bits = *pattern as u64;
                let sum = bits.wrapping_add((bits >> dropped_bits & 1) + below_half);
                let rounded = sum >> dropped_bits << dropped_bits;
                let (old, new) = (bits & magnitude, rounded & magnitude);
                if old < infinity && new == infinity {
                    let value = float.show(src, index);
                    return Err(unstorable(format_args!("the value {value} rounds to infinity")));
                }
                // A NaN that would round to a number stays as it is.
                *pattern = if old > infinity && new <= infinity { bits } else { rounded }.into();
            }
            float.store_ints(&patterns, dst);
        }
        Ok(())
    }
}
