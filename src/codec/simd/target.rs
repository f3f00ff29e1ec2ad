//! Memory that kernels write to.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use crate::store::Uninit;

/// One thread's access to a buffer, which may be uninitialized and shared with other threads.
pub(crate) struct Target<'a> {
    pub(super) start: *mut u8,
    pub(super) len: usize,
    /// Whether whole cache lines may be written past the cache.
    pub(super) streaming: bool,
    buffer: PhantomData<&'a mut [u8]>,
}

impl<'a> Target<'a> {
    pub fn new(buffer: &'a mut [u8]) -> Target<'a> {
        let (start, len) = (buffer.as_mut_ptr(), buffer.len());
        Target { start, len, streaming: false, buffer: PhantomData }
    }

    /// # Safety
    /// `len` bytes from `start` stay allocated for `'a`. While the target lives, nothing else
    /// touches the bytes that are written through it. With `streaming`, each is written once and
    /// not read.
    pub unsafe fn shared(start: *mut u8, len: usize, streaming: bool) -> Target<'a> {
        Target { start, len, streaming, buffer: PhantomData }
    }

    pub fn bytes(&mut self, range: Range<usize>) -> &mut Uninit {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range lies in the buffer, and is this target's alone by its contract.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start).cast(), range.len()) }
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for Target<'_> {
    /// Streaming stores are weakly ordered: without a fence, another thread could miss them.
    fn drop(&mut self) {
        if self.streaming {
            // SAFETY: every x86-64 processor has SSE.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
    }
}
