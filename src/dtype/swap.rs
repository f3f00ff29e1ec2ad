//! Converts items between their stored byte order and little-endian.

use std::ops::Range;

/// The order of the bytes within a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ByteOrder {
    /// The least significant byte is first, as in every slab.
    Little,
    /// The most significant byte is first.
    Big,
}

/// What to reverse in each item. Doing it twice changes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Swap {
    None,
    /// Every word of this width.
    Uniform(usize),
    Fields(FieldSwaps),
}

/// The parts of a record that are not little-endian.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FieldSwaps {
    pub(super) item_size: usize,
    pub(super) parts: Vec<(Range<usize>, Swap)>,
}

impl Swap {
    /// Converts whole items in place.
    pub(crate) fn apply(&self, items: &mut [u8]) {
        match self {
            Swap::None => {}
            Swap::Uniform(2) => each_word(items, |word| u16::from_be_bytes(word).to_le_bytes()),
            Swap::Uniform(4) => each_word(items, |word| u32::from_be_bytes(word).to_le_bytes()),
            Swap::Uniform(8) => each_word(items, |word| u64::from_be_bytes(word).to_le_bytes()),
            Swap::Uniform(width) => items.chunks_exact_mut(*width).for_each(<[u8]>::reverse),
            Swap::Fields(FieldSwaps { item_size, parts }) => {
                for item in items.chunks_exact_mut(*item_size) {
                    parts.iter().for_each(|(bytes, swap)| swap.apply(&mut item[bytes.clone()]));
                }
            }
        }
    }
}

fn each_word<const N: usize>(bytes: &mut [u8], change: impl Fn([u8; N]) -> [u8; N]) {
    bytes.as_chunks_mut().0.iter_mut().for_each(|word| *word = change(*word));
}
