//! The slab that a read is filling.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use parking_lot::Mutex;

use super::scratch::reserve;
use super::simd::Target;
use super::sink::Sink;
use super::vlen::{Picked, Source};
use super::walk::Walk;
use crate::dtype::{DataType, Swap, item_count};
use crate::error::{Error, Result};
use crate::selection::{ChunkSelection, Span};
use crate::slab::{Buffer, HUGE_PAGE, Slab};

/// An output this large leaves the cache before it is used, so it is best written past it.
const STREAMING_LEN: usize = 8 << 20;

/// The states of a part.
const EMPTY: u8 = 0;
const CLAIMED: u8 = 1;
const FILLED: u8 = 2;

/// A slab that many threads fill at once, in parts: one for each chunk of a plan.
///
/// Its memory is neither zeroed nor locked. That rests on the plan's promise that parts never share
/// a place, and on each part being written through one [`Claim`] at a time, and counted once.
pub(crate) struct Output {
    data_type: DataType,
    shape: Vec<u64>,
    len: usize,
    parts: Vec<AtomicU8>,
    /// The items of the parts that are filled.
    filled: AtomicUsize,
    /// `None` for a variable-length type, whose items wait in `picked`.
    memory: Option<Memory>,
    picked: Mutex<Vec<Picked>>,
}

/// The sole right to write one part. If it is dropped before all of the part is written, the part
/// is empty again, for another attempt.
pub(crate) struct Claim {
    output: Arc<Output>,
    part: usize,
    selection: ChunkSelection,
    written: AtomicUsize,
}

struct Memory {
    buffer: Buffer,
    start: *mut u8,
    item_size: usize,
    /// For each huge page of a large buffer, whether a thread has set out to touch it.
    touched: Vec<AtomicBool>,
}

// SAFETY: `start` points into `buffer`, which is owned here and may move between threads.
unsafe impl Send for Memory {}
// SAFETY: threads write through `start` only to the places of their own parts, and none reads others.
unsafe impl Sync for Memory {}

impl Output {
    /// Takes the memory of `reuse`, if that is unshared and large enough.
    pub fn new(
        data_type: DataType,
        shape: Vec<u64>,
        part_count: usize,
        reuse: Option<Slab>,
    ) -> Result<Arc<Output>> {
        let len = item_count(&shape)?;
        let allocate = |item_size: usize| -> Result<Memory> {
            let bytes = len.saturating_mul(item_size);
            let reused = reuse.and_then(|slab| slab.into_buffer(bytes));
            let mut buffer = reused.map_or_else(|| Buffer::uninit(bytes), Ok)?;
            let pages = if bytes < STREAMING_LEN { 0 } else { bytes / HUGE_PAGE + 2 };
            let touched = (0..pages).map(|_| AtomicBool::new(false)).collect();
            Ok(Memory { start: buffer.as_mut_ptr(), buffer, item_size, touched })
        };
        let memory = data_type.item_size().map(allocate).transpose()?;
        let (mut parts, filled, picked) = Default::default();
        reserve(&mut parts, part_count)?;
        parts.resize_with(part_count, || AtomicU8::new(EMPTY));
        Ok(Arc::new(Output { data_type, shape, len, parts, filled, memory, picked }))
    }

    /// `None` if the part is filled, or another claim on it is alive.
    pub fn claim(self: &Arc<Self>, part: usize, selection: ChunkSelection) -> Option<Claim> {
        self.parts.get(part)?.compare_exchange(EMPTY, CLAIMED, Acquire, Relaxed).ok()?;
        Some(Claim { output: self.clone(), part, selection, written: AtomicUsize::new(0) })
    }

    /// Fails unless every part was filled.
    pub fn finish(self: Arc<Self>) -> Result<Slab> {
        let Output { data_type, shape, len, parts, filled, memory, picked } =
            Arc::into_inner(self).ok_or_else(Error::task_lost)?;
        let filled = filled.into_inner();
        if filled != len || parts.into_iter().any(|part| part.into_inner() != FILLED) {
            let cause = format_args!("the read gave {filled} items in place of {len}");
            return Err(Error::invalid(cause).advise("this is a bug in hyperslab"));
        }
        if let Some(Memory { buffer, .. }) = memory {
            // SAFETY: the parts hold `len` items, no two in one place, and each part was written.
            return Slab::from_filled(data_type, shape, unsafe { buffer.assume_filled() });
        }
        Slab::from_filled(data_type, shape, Picked::join(&picked.into_inner())?)
    }
}

impl Claim {
    pub fn selection(&self) -> &ChunkSelection {
        &self.selection
    }

    /// Touches those of the part's pages that no thread has set out for. Two threads that fault on
    /// one huge page both clear it, and neighbouring chunks meet their pages in the same order.
    ///
    /// It spoils the part's values, so all of them must be written next, by this thread.
    pub(super) fn touch_pages(&self) {
        let (Some(memory), ChunkSelection::Grid(spans)) = (&self.output.memory, &self.selection)
        else {
            return;
        };
        let place = |span: &Span, pick: usize| span.picks.get(pick).1 * span.slab_stride;
        let outer = spans.iter().find(|span| span.picks.len() > 1);
        let Some(outer) = outer.filter(|_| !memory.touched.is_empty()) else { return };
        let corner = spans.iter().map(|span| place(span, 0)).sum::<usize>() - place(outer, 0);
        for pick in 0..outer.picks.len() {
            let byte = (corner + place(outer, pick)) * memory.item_size;
            let page = &memory.touched[(memory.start.addr() % HUGE_PAGE + byte) / HUGE_PAGE];
            if byte < memory.buffer.len() && !page.load(Relaxed) && !page.swap(true, Relaxed) {
                // SAFETY: the byte lies in the buffer, at a place of this part, which no other
                // thread writes meanwhile.
                unsafe { memory.start.add(byte).write_volatile(0) };
            }
        }
    }

    /// Lets `write` scatter stored items of a fixed size. They count only if it succeeds.
    pub(super) fn write(
        &self,
        swap: &Swap,
        write: impl FnOnce(&mut Sink) -> Result<()>,
    ) -> Result<()> {
        let Output { data_type, memory, .. } = &*self.output;
        let Some(Memory { buffer, start, item_size, .. }) = memory else { return Ok(()) };
        let checked = data_type.has_booleans().then_some(data_type);
        let reads_back = checked.is_some() || !matches!(swap, Swap::None);
        let streaming = buffer.len() >= STREAMING_LEN && !reads_back;
        // SAFETY: the buffer outlives the borrow of `self`. A sink touches only the places of this
        // part, which no other claim has, and each of them once unless it reads back.
        let target = unsafe { Target::shared(*start, buffer.len(), streaming) };
        let mut sink = Sink::new(target, *item_size, swap, checked);
        write(&mut sink)?;
        self.written.fetch_add(sink.finish(), Relaxed);
        Ok(())
    }

    /// Keeps a copy of the variable-length items of `walk`.
    pub(super) fn pick(&self, walk: &Walk, source: Source) -> Result<()> {
        let picked = Picked::new(walk, source, self.output.data_type == DataType::String)?;
        self.output.picked.lock().push(picked);
        self.written.fetch_add(walk.len(), Relaxed);
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let len = self.selection.len();
        let is_filled = *self.written.get_mut() == len;
        self.output.filled.fetch_add(if is_filled { len } else { 0 }, Relaxed);
        self.output.parts[self.part].store(if is_filled { FILLED } else { EMPTY }, Release);
    }
}
