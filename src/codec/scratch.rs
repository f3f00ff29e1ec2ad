//! Scratch memory that a thread keeps from one chunk to the next.

use std::cell::Cell;
use std::thread::LocalKey;

use super::streams;
use crate::error::{Error, Result};

/// A thread keeps no buffer larger than this, so one huge chunk does not pin its size for good.
const MAX_RETAINED_BYTES: usize = 16 << 20;
const ALIGNMENT: usize = 64;

/// A buffer that starts on a cache line and is zeroed only as it grows.
#[derive(Default)]
pub(super) struct ScratchBuf(Vec<u8>);

impl ScratchBuf {
    /// `len` bytes with stale content. They stay as they are until a longer length is taken.
    pub fn take(&mut self, len: usize) -> Result<&mut [u8]> {
        let bytes = streams::sized(&mut self.0, len.saturating_add(ALIGNMENT))?;
        let skip = bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        Ok(&mut bytes[skip..skip + len])
    }

    pub fn trim(&mut self) {
        if self.0.capacity() > MAX_RETAINED_BYTES + ALIGNMENT {
            self.0 = Vec::new();
        }
    }
}

/// Makes space for `more` items, or fails where a plain `reserve` would abort the process.
pub(super) fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    items.try_reserve(more).map_err(|_| {
        let bytes = more.saturating_mul(size_of::<T>());
        Error::too_large(format_args!("cannot allocate {bytes} bytes of memory"))
    })
}

/// Where a thread keeps its scratch between calls.
pub(super) type Slot<T> = Cell<Option<Box<T>>>;

/// Lends this thread's scratch. A nested call finds the slot empty and makes its own.
pub(super) fn with_local<T: Default, R>(
    slot: &'static LocalKey<Slot<T>>,
    trim: impl FnOnce(&mut T),
    work: impl FnOnce(&mut T) -> R,
) -> R {
    let mut scratch = slot.take().unwrap_or_default();
    let result = work(&mut scratch);
    trim(&mut scratch);
    slot.set(Some(scratch));
    result
}
