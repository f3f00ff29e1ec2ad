//! Aligned memory whose allocation can fail, and is zeroed only on request.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::slice;

use crate::dtype::{Complex, Element};
use crate::error::{Error, Result};

/// A cache line, so that whole lines can be written with streaming stores.
const ALIGNMENT: usize = 64;
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Owned memory that may be uninitialized, allocated on a cache line or a huge page.
pub(crate) struct Buffer {
    start: NonNull<u8>,
    len: usize,
    capacity: usize,
    origin: Origin,
}

enum Origin {
    /// From the global allocator, unless the size is zero.
    Heap(Layout),
    /// A leaked box, since moving a box would invalidate `start`. It is touched only to drop it.
    Lent(AssertUnwindSafe<NonNull<dyn Send>>),
    #[cfg(target_os = "linux")]
    Mapped { _mapping: huge::Mapping },
}

// SAFETY: a buffer owns its memory alone, as a `Box<[u8]>` does.
unsafe impl Send for Buffer {}
// SAFETY: nothing writes through a shared reference.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub(crate) fn uninit(len: usize) -> Result<Buffer> {
        Buffer::allocate(len, false).ok_or_else(|| out_of_memory(len))
    }

    pub(crate) fn zeroed(len: usize) -> Result<Buffer> {
        Buffer::allocate(len, true).ok_or_else(|| out_of_memory(len))
    }

    fn allocate(len: usize, zeroed: bool) -> Option<Buffer> {
        #[cfg(target_os = "linux")]
        if len >= huge::THRESHOLD {
            // The kernel's fresh pages are zero already.
            let (_mapping, start) = huge::Mapping::new(len)?;
            return Some(Buffer { start, len, capacity: len, origin: Origin::Mapped { _mapping } });
        }
        let layout = Layout::from_size_align(len.max(1), ALIGNMENT).ok()?;
        // SAFETY: the layout's size is not zero.
        let start =
            unsafe { if zeroed { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) } };
        let start = NonNull::new(start)?;
        Some(Buffer { start, len, capacity: len, origin: Origin::Heap(layout) })
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// # Safety
    ///
    /// All `len` bytes have been written, or the buffer came from [`Buffer::zeroed`].
    pub(crate) unsafe fn assume_filled(self) -> Filled {
        Filled(self)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        match self.origin {
            // SAFETY: `start` was allocated with this layout, and is freed only here.
            Origin::Heap(layout) if layout.size() > 0 => unsafe {
                alloc::dealloc(self.start.as_ptr(), layout);
            },
            // SAFETY: this is the box that `from_owner` leaked, and nothing else refers to it.
            Origin::Lent(ref owner) => drop(unsafe { Box::from_raw(owner.0.as_ptr()) }),
            _ => {}
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len)
    }
}

pub(super) fn out_of_memory(len: usize) -> Error {
    Error::too_large(format_args!("cannot allocate {len} bytes of memory"))
}

/// Extends a vector, where running out of memory is an error.
pub(super) fn append(bytes: &mut Vec<u8>, more: &[u8]) -> Result<()> {
    bytes.try_reserve(more.len()).map_err(|_| out_of_memory(bytes.len() + more.len()))?;
    bytes.extend_from_slice(more);
    Ok(())
}

/// A buffer whose bytes are all initialized.
#[derive(Debug)]
pub(crate) struct Filled(Buffer);

impl Filled {
    pub(crate) fn zeroed(len: usize) -> Result<Filled> {
        Buffer::zeroed(len).map(Filled)
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Filled> {
        let mut buffer = Buffer::uninit(bytes.len())?;
        // SAFETY: the buffer is new, so it cannot overlap `bytes`, and it has the same length.
        unsafe { buffer.as_mut_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(Filled(buffer))
    }

    /// Takes over a vector's allocation, which may be aligned only for `T`.
    pub(super) fn from_vec<T: Element>(values: Vec<T>) -> Filled {
        let mut values = ManuallyDrop::new(values);
        // Elements have no padding, so all of these bytes are initialized.
        let len = size_of_val(values.as_slice());
        let capacity = values.capacity() * size_of::<T>();
        // SAFETY: this is the layout that the vector allocated, and its pointer is never null.
        let (layout, start) = unsafe {
            let layout = Layout::from_size_align_unchecked(capacity, align_of::<T>());
            (layout, NonNull::new_unchecked(values.as_mut_ptr().cast()))
        };
        Filled(Buffer { start, len, capacity, origin: Origin::Heap(layout) })
    }

    /// Takes over the bytes of another owner, at whatever alignment they have.
    pub(super) fn from_owner(owner: impl AsMut<[u8]> + Send + 'static) -> Filled {
        let mut owner = NonNull::from(Box::leak(Box::new(owner)));
        // SAFETY: the box is alive, and this borrow is the only one until the buffer is dropped.
        let bytes = NonNull::from(unsafe { owner.as_mut() }.as_mut());
        let owner: NonNull<dyn Send> = owner;
        let (len, origin) = (bytes.len(), Origin::Lent(AssertUnwindSafe(owner)));
        Filled(Buffer { start: bytes.cast(), len, capacity: len, origin })
    }

    /// The same memory as a buffer of `len` bytes, if it is large enough.
    ///
    /// Memory that came from a vector may not start on a cache line, so the result is only sure to
    /// be aligned to the size of the widest element.
    pub(super) fn recycle(self, len: usize) -> Option<Buffer> {
        let mut buffer = self.0;
        buffer.len = len;
        let aligned = buffer.start.addr().get().is_multiple_of(size_of::<Complex<f64>>());
        (aligned && len <= buffer.capacity).then_some(buffer)
    }
}

impl Deref for Filled {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the buffer owns `len` initialized bytes, and is borrowed with them.
        unsafe { slice::from_raw_parts(self.0.start.as_ptr(), self.0.len) }
    }
}

impl AsRef<[u8]> for Filled {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl DerefMut for Filled {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.0.start.as_ptr(), self.0.len) }
    }
}

/// Huge pages spare a large read most of its page faults.
#[cfg(target_os = "linux")]
mod huge {
    use std::ptr::{self, NonNull};

    use super::HUGE_PAGE as PAGE;

    /// Below this the allocator is faster, since it hands out memory that is faulted in already.
    pub(super) const THRESHOLD: usize = 2 * PAGE;

    pub(super) struct Mapping {
        base: *mut libc::c_void,
        size: usize,
    }

    impl Mapping {
        /// Maps zeros, and gives the start of `len` of them that lie on a huge page's boundary.
        pub(super) fn new(len: usize) -> Option<(Mapping, NonNull<u8>)> {
            // The slack on both sides is never touched, so it takes only address space.
            let size = len.checked_next_multiple_of(PAGE)?.checked_add(PAGE)?;
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: a new anonymous mapping at an address of the kernel's choice aliases nothing.
            let base = unsafe { libc::mmap(ptr::null_mut(), size, access, flags, -1, 0) };
            if base == libc::MAP_FAILED {
                return None;
            }
            let start = base.map_addr(|address| address.next_multiple_of(PAGE));
            // A short tail stays on small pages, which wastes less.
            let advised = (len + PAGE * 3 / 4) / PAGE * PAGE;
            // SAFETY: the range lies within the mapping, and the advice changes no content. If it
            // is refused, the pages are merely small.
            unsafe { libc::madvise(start, advised, libc::MADV_HUGEPAGE) };
            Some((Mapping { base, size }, NonNull::new(start.cast())?))
        }
    }

    impl Drop for Mapping {
        fn drop(&mut self) {
            // SAFETY: this is the whole mapping, and the buffer that points into it is being dropped.
            unsafe { libc::munmap(self.base, self.size) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DataType, ErrorKind, Slab};

    #[test]
    fn buffers_of_every_size_are_aligned_zeroed_and_writable() {
        for len in [0, 1, 300 << 10, (4 << 20) - 1, 4 << 20, (5 << 20) + 3] {
            let mut bytes = Filled::zeroed(len).unwrap();
            let huge = cfg!(target_os = "linux") && len >= 4 << 20;
            assert_eq!(bytes.as_ptr().addr() % if huge { 2 << 20 } else { 64 }, 0, "{len}");
            assert!(*bytes == *vec![0; len]);
            bytes.fill(7);
            assert!(*Filled::copy_of(&bytes).unwrap() == *vec![7; len]);
        }
    }

    #[test]
    fn an_allocation_that_fails_is_an_error() {
        for len in [usize::MAX, usize::MAX / 2, usize::MAX / 2 - (8 << 20)] {
            assert_eq!(Buffer::uninit(len).unwrap_err().kind(), ErrorKind::TooLarge);
        }
    }

    #[test]
    fn memory_is_reused_unless_it_is_shared_or_too_small() {
        let slab = |bytes: Filled| {
            Slab::from_filled(DataType::UInt8, vec![bytes.len() as u64], bytes).unwrap()
        };
        let first = slab(Filled::zeroed(100).unwrap());
        let address = first.as_bytes().as_ptr();
        assert!(first.clone().into_buffer(100).is_none());

        // SAFETY: these bytes were zeroed above.
        let smaller = slab(unsafe { first.into_buffer(10).unwrap().assume_filled() });
        assert_eq!((smaller.len(), smaller.as_bytes().as_ptr()), (10, address));
        let mut regrown = smaller.into_buffer(100).unwrap();
        assert_eq!((regrown.len(), regrown.as_mut_ptr().cast_const()), (100, address));

        assert!(slab(Filled::zeroed(100).unwrap()).into_buffer(101).is_none());
        let given = Slab::from_vec([25], vec![0_f32; 25]).unwrap();
        let aligned = given.as_bytes().as_ptr().addr().is_multiple_of(16);
        assert_eq!(given.into_buffer(100).is_some(), aligned);
    }
}
