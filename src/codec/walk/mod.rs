//! Visits the items of a [`ChunkSelection`] in the order in which their chunk stores them.
//!
//! Items are numbered in that order, and a *window* is a range of such numbers: a Blosc block, say.

mod nest;
#[cfg(test)]
pub(super) mod tests;

use std::iter;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use self::nest::Nest;
use super::simd::Batch;
use crate::error::Result;
use crate::metadata::AxisOrder;
use crate::selection::ChunkSelection;

/// The window that holds every item.
pub(super) const ALL: Range<usize> = 0..usize::MAX;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a box would cost every chunk an allocation")]
pub(super) enum Walk {
    One(Nest),
    /// Walks in the order of the slab, and the same by their first item.
    Many(Vec<Walk>, Vec<Entry>),
}

#[derive(Debug)]
pub(super) struct Entry {
    number: usize,
    first: usize,
    /// The last end of this walk and of those before it.
    end: usize,
}

impl Walk {
    pub fn new(part: &ChunkSelection, chunk_shape: &[usize], order: &AxisOrder) -> Walk {
        Walk::at(0, part, chunk_shape, order)
    }

    fn at(offset: usize, part: &ChunkSelection, shape: &[usize], order: &AxisOrder) -> Walk {
        let parts = match part {
            ChunkSelection::Grid(spans) => {
                return Walk::One(Nest::of_grid(spans, offset, shape, order));
            }
            ChunkSelection::Points(pairs) => {
                return Walk::One(Nest::of_points(pairs, offset, shape, order));
            }
            ChunkSelection::Many(shares) => &shares.parts[..],
        };
        let walk = |(own, part): &(usize, _)| Walk::at(offset + own, part, shape, order);
        if let [only] = parts {
            return walk(only);
        }
        let walks: Vec<Walk> = parts.iter().map(walk).collect();
        let entry =
            |(number, walk): (_, &Walk)| Entry { number, first: walk.first(), end: walk.end() };
        let mut entries: Vec<Entry> = walks.iter().enumerate().map(entry).collect();
        entries.sort_unstable_by_key(|entry| entry.first);
        (1..entries.len())
            .for_each(|at| entries[at].end = entries[at].end.max(entries[at - 1].end));
        Walk::Many(walks, entries)
    }

    /// `count` items that keep their order.
    pub fn run(count: usize) -> Walk {
        Walk::One(Nest::run(count))
    }

    /// Its parts that may have items in `window`, in the order of the slab.
    pub fn parts(&self, window: &Range<usize>) -> SmallVec<[&Walk; 4]> {
        let Walk::Many(walks, entries) = self else { return smallvec![self] };
        let started = &entries[..entries.partition_point(|entry| entry.first < window.end)];
        let near = &started[started.partition_point(|entry| entry.end <= window.start)..];
        let mut numbers: SmallVec<[usize; 4]> = near.iter().map(|entry| entry.number).collect();
        numbers.sort_unstable();
        numbers.into_iter().map(|number| &walks[number]).collect()
    }

    /// How many places of the slab it fills.
    pub fn len(&self) -> usize {
        match self {
            Walk::One(nest) => nest.len(),
            Walk::Many(walks, _) => walks.iter().map(Walk::len).sum(),
        }
    }

    fn first(&self) -> usize {
        match self {
            Walk::One(nest) => nest.first(),
            Walk::Many(_, entries) => entries[0].first,
        }
    }

    /// The item after the last selected one.
    pub fn end(&self) -> usize {
        match self {
            Walk::One(nest) => nest.end(),
            Walk::Many(_, entries) => entries[entries.len() - 1].end,
        }
    }

    /// The least length of the rows that are contiguous in both the chunk and the slab.
    pub fn run_len(&self) -> usize {
        match self {
            Walk::One(nest) => nest.run_len(),
            Walk::Many(walks, _) => walks.iter().map(Walk::run_len).min().unwrap_or(1),
        }
    }

    /// Where the items lie in the slab, if they are one run.
    pub fn as_run(&self) -> Option<Range<usize>> {
        if let Walk::One(nest) = self { nest.as_run() } else { None }
    }

    /// If it has nothing but single items: where they count from in the slab, and those in `window`.
    pub fn points(&self, window: Range<usize>) -> Option<(usize, &[(usize, usize)])> {
        if let Walk::One(nest) = self { nest.points(window) } else { None }
    }

    /// Whether the slab's rows run along one of the outer axes. Such a walk wants wide windows.
    pub fn transposes(&self) -> bool {
        match self {
            Walk::One(nest) => nest.transposes(),
            Walk::Many(walks, _) => walks.iter().any(Walk::transposes),
        }
    }

    /// Visits the items in `window`. Of an item's places, the last in the slab comes last.
    pub fn batches(&self, window: Range<usize>, mut visit: impl FnMut(Batch)) {
        self.visit(&window, &mut visit);
    }

    fn visit(&self, window: &Range<usize>, visit: &mut dyn FnMut(Batch)) {
        match self {
            Walk::One(nest) => nest.batches(window, visit),
            _ => self.parts(window).into_iter().for_each(|part| part.visit(window, visit)),
        }
    }

    /// Like [`batches`](Self::batches), but passes over those that follow an error.
    pub fn try_batches(
        &self,
        window: Range<usize>,
        mut visit: impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let mut result = Ok(());
        self.batches(window, |batch| {
            if result.is_ok() {
                result = visit(batch);
            }
        });
        result
    }

    pub fn first_in(&self, window: Range<usize>) -> Option<usize> {
        let Walk::One(nest) = self else {
            return self.parts(&window).iter().filter_map(|it| it.first_in(window.clone())).min();
        };
        nest.first_in(window)
    }

    /// The smallest window that holds the same items.
    pub fn tighten(&self, window: Range<usize>) -> Option<Range<usize>> {
        let Walk::One(nest) = self else {
            let tight = self.parts(&window).into_iter().filter_map(|it| it.tighten(window.clone()));
            return tight.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        };
        nest.tighten(window)
    }

    /// Splits `window` at every multiple of `len`, and gives the cells that hold items, tightened.
    pub fn cells(
        &self,
        mut window: Range<usize>,
        len: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        iter::from_fn(move || {
            let first = self.first_in(window.clone())?;
            window.start = (first / len * len).saturating_add(len).min(window.end);
            self.tighten(first..window.start)
        })
    }

    /// Windows of up to `max_len` items that cover its items in `window`, in order and each once.
    /// They bridge up to `gap` others.
    pub fn stretches(
        &self,
        window: Range<usize>,
        gap: usize,
        max_len: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        let (own, merged) = match self {
            Walk::One(nest) => (Some(nest.stretches(window, gap, max_len)), Vec::new()),
            _ => (None, self.merged_stretches(window, gap)),
        };
        let cut = move |all: Range<usize>| {
            let (end, len) = (all.end, max_len.max(1));
            all.step_by(len).map(move |start| start..end.min(start.saturating_add(len)))
        };
        own.into_iter().flatten().chain(merged.into_iter().flat_map(cut))
    }

    fn merged_stretches(&self, window: Range<usize>, gap: usize) -> Vec<Range<usize>> {
        let mut all: Vec<Range<usize>> = Vec::new();
        for part in self.parts(&window) {
            all.extend(part.stretches(window.clone(), gap, usize::MAX));
        }
        all.sort_unstable_by_key(|stretch| stretch.start);
        all.dedup_by(|next, previous| {
            let joins = next.start.saturating_sub(previous.end) <= gap;
            previous.end = if joins { previous.end.max(next.end) } else { previous.end };
            joins
        });
        all
    }
}
