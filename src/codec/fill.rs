//! The fill value, in the form in which it is written and recognized fastest.

use crate::slab::Slab;
use crate::store::{Uninit, write_zeros};

/// Short items are repeated up to this many bytes, so that one copy writes many.
const PATTERN_LEN: usize = 4096;

pub(super) struct Fill {
    value: Option<Slab>,
    /// Whole items, or nothing if every byte is zero.
    pattern: Vec<u8>,
}

impl Fill {
    pub fn new(value: Option<Slab>) -> Fill {
        let item = value.as_ref().map_or(&[][..], |value| value.item(0));
        let is_zero = item.iter().all(|&byte| byte == 0);
        let pattern = item.repeat(if is_zero { 0 } else { PATTERN_LEN.div_ceil(item.len()) });
        Fill { value, pattern }
    }

    /// Whether the array has none. Other readers may then make anything of an absent chunk.
    pub fn is_null(&self) -> bool {
        self.value.is_none()
    }

    /// The value, for a variable-length type.
    pub fn item(&self) -> &[u8] {
        self.value.as_ref().map_or(&[], |value| value.item(0))
    }

    /// Overwrites items of a fixed size, little-endian.
    pub fn write(&self, items: &mut Uninit) {
        if self.pattern.is_empty() {
            write_zeros(items);
            return;
        }
        for run in items.chunks_mut(self.pattern.len()) {
            run.write_copy_of_slice(&self.pattern[..run.len()]);
        }
    }

    /// Whether every one of these items is the fill value, bit for bit.
    pub fn matches(&self, items: &[u8]) -> bool {
        let pattern = if self.pattern.is_empty() { &[0; PATTERN_LEN][..] } else { &self.pattern };
        items.chunks(pattern.len()).all(|run| pattern.starts_with(run))
    }
}
