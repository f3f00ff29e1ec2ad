//! The slab that a read is filling.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::scratch::reserve;
use super::simd::Target;
use super::sink::Sink;
use super::vlen::Picked;
use super::walk::Walk;
use crate::dtype::{DataType, Swap, item_count};
use crate::error::{Error, Result};
use crate::slab::{Buffer, Slab};

/// An output this large leaves the cache before it is used, so it is best written past it.
const STREAMING_LEN: usize = 8 << 20;

/// A slab that many threads fill at once, each with other parts.
///
/// Its memory is neither zeroed nor locked. That rests on the plan's promise that parts never share
/// a place: then a count of the written items shows that none is left out.
pub(crate) struct Output {
    data_type: DataType,
    shape: Vec<u64>,
    len: usize,
    written: AtomicUsize,
    /// `None` for a variable-length type, whose items wait in `picked`.
    memory: Option<Memory>,
    picked: Mutex<Vec<Result<Picked>>>,
}

struct Memory {
    buffer: Buffer,
    start: *mut u8,
    item_size: usize,
}

// SAFETY: `start` points into `buffer`, which is owned here and may move between threads.
unsafe impl Send for Memory {}
// SAFETY: threads write through `start` only to the places of their own parts, and none reads others.
unsafe impl Sync for Memory {}

impl Output {
    /// Takes the memory of `reuse`, if that is unshared and large enough.
    pub fn new(data_type: DataType, shape: Vec<u64>, reuse: Option<Slab>) -> Result<Output> {
        let len = item_count(&shape)?;
        let allocate = |item_size: usize| -> Result<Memory> {
            let bytes = len.saturating_mul(item_size);
            let reused = reuse.and_then(|slab| slab.into_buffer(bytes));
            let mut buffer = reused.map_or_else(|| Buffer::uninit(bytes), Ok)?;
            Ok(Memory { start: buffer.as_mut_ptr(), buffer, item_size })
        };
        let memory = data_type.item_size().map(allocate).transpose()?;
        let (written, picked) = Default::default();
        Ok(Output { data_type, shape, len, written, memory, picked })
    }

    /// Lets `write` scatter stored items of a fixed size. They count only if it succeeds.
    pub(super) fn write<E>(
        &self,
        swap: &Swap,
        write: impl FnOnce(&mut Sink) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(Memory { buffer, start, item_size }) = &self.memory else { return Ok(()) };
        let checked = self.data_type.has_booleans().then_some(&self.data_type);
        let reads_back = checked.is_some() || !matches!(swap, Swap::None);
        let streaming = buffer.len() >= STREAMING_LEN && !reads_back;
        // SAFETY: the buffer outlives the borrow of `self`. A sink touches only the places of its
        // part, which no other part has, and each of them once unless it reads back.
        let target = unsafe { Target::shared(*start, buffer.len(), streaming) };
        let mut sink = Sink::new(target, *item_size, swap, checked);
        write(&mut sink)?;
        self.written.fetch_add(sink.finish(), Ordering::Relaxed);
        Ok(())
    }

    /// Keeps a copy of the variable-length items of `walk`, which `item` gives by their number.
    pub(super) fn pick<'a>(&self, walk: &Walk, item: impl Fn(usize) -> &'a [u8]) -> Result<()> {
        let picked = Picked::new(walk, item, self.data_type == DataType::String);
        let result = picked.as_ref().map(drop).map_err(Error::clone);
        self.picked.lock().push(picked);
        self.written.fetch_add(walk.len(), Ordering::Relaxed);
        result
    }

    /// Fails unless every item was written.
    pub fn finish(self) -> Result<Slab> {
        let Output { data_type, shape, len, written, memory, picked } = self;
        let written = written.into_inner();
        if written != len {
            let cause = format_args!("the read gave {written} items in place of {len}");
            return Err(Error::invalid(cause).advise("this is a bug in hyperslab"));
        }
        if let Some(Memory { buffer, .. }) = memory {
            // SAFETY: `len` items were written, and no two to one place.
            return Slab::from_filled(data_type, shape, unsafe { buffer.assume_filled() });
        }
        let picked = picked.into_inner().into_iter().collect::<Result<Vec<_>>>()?;
        let mut items = Vec::new();
        reserve(&mut items, len)?;
        items.resize(len, &[][..]);
        picked.iter().flat_map(Picked::items).for_each(|(place, item)| items[place] = item);
        Slab::from_items(data_type, shape, items.into_iter())
    }
}
