//! One grid, or one list of points, as nested loops.
//!
//! Since picks are sorted, what lies in a window is found by search and not by passing the rest.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::codec::simd::{Batch, Step};
use crate::metadata::AxisOrder;
use crate::selection::{Picks, Span};

pub(super) type Pairs = Arc<[(usize, usize)]>;

/// Its batches move items from the chunk to the slab.
#[derive(Debug)]
pub(in crate::codec) struct Nest {
    /// The first item in the chunk, and the place in the slab from which the axes count.
    origin: (usize, usize),
    /// At least one, the outermost first.
    axes: SmallVec<[Axis; 4]>,
}

#[derive(Debug)]
struct Axis {
    /// With a list, the strides are those of one position and not of one pick.
    step: Step,
    list: Option<Pairs>,
    /// The largest distance in the chunk from one pick to the next.
    widest: usize,
    /// The distance in the chunk from a pick's first item to its last, along the inner axes.
    reach: usize,
}

impl Axis {
    fn strided(step: Step) -> Axis {
        Axis { step, list: None, widest: step.from, reach: 0 }
    }

    fn listed(pairs: Pairs, from: usize, to: usize) -> Axis {
        let widest = pairs.windows(2).map(|two| two[1].0 - two[0].0).max().unwrap_or(0) * from;
        Axis { step: Step { count: pairs.len(), from, to }, list: Some(pairs), widest, reach: 0 }
    }

    /// Where pick `i` lies in the chunk and in the slab, if the axis starts at `base`.
    fn offsets(&self, i: usize, base: (usize, usize)) -> (usize, usize) {
        let (from, to) = match &self.list {
            Some(pairs) => (pairs[i].0 - pairs[0].0, pairs[i].1),
            None => (i, i),
        };
        (base.0 + from * self.step.from, base.1 + to * self.step.to)
    }

    /// How many picks start before `item`, if the first starts at `first`.
    fn before(&self, item: usize, first: usize) -> usize {
        let positions = item.saturating_sub(first).div_ceil(self.step.from);
        match &self.list {
            Some(pairs) => pairs.partition_point(|pair| pair.0 - pairs[0].0 < positions),
            None => positions.min(self.step.count),
        }
    }

    /// The distance from the first item of the first pick to the last item of the last.
    fn extent(&self) -> usize {
        self.offsets(self.step.count - 1, (0, 0)).0 + self.reach
    }

    /// Takes in the next axis if the two make one even stride on both sides.
    fn absorb(&mut self, inner: &Axis) -> bool {
        let Step { count, from, to } = inner.step;
        let even = (self.step.from, self.step.to) == (from * count, to * count);
        let merges = even && self.list.is_none() && inner.list.is_none();
        if merges {
            *self = Axis::strided(Step { count: self.step.count * count, from, to });
        }
        merges
    }
}

impl Nest {
    /// `offset` is added to every place in the slab.
    pub fn of_points(pairs: &Pairs, offset: usize, shape: &[usize], order: &AxisOrder) -> Nest {
        let pairs = match order {
            AxisOrder::C => pairs.clone(),
            _ => in_stored_order(pairs, shape, order),
        };
        Nest { origin: (pairs[0].0, offset), axes: iter::once(Axis::listed(pairs, 1, 1)).collect() }
    }

    pub fn of_grid(spans: &[Span], offset: usize, shape: &[usize], order: &AxisOrder) -> Nest {
        let mut walk = Nest { origin: (0, offset), axes: SmallVec::new() };
        let mut stride: usize = shape.iter().product();
        for axis in order.axes(spans.len()) {
            stride /= shape[axis];
            walk.push(&spans[axis].picks, stride, spans[axis].slab_stride);
        }
        if walk.axes.is_empty() {
            walk.axes.push(Axis::strided(Step::run(1)));
        }
        let mut reach = 0;
        for axis in walk.axes.iter_mut().rev() {
            axis.reach = reach;
            reach = axis.extent();
        }
        walk
    }

    /// `count` items that keep their order.
    pub fn run(count: usize) -> Nest {
        Nest { origin: (0, 0), axes: iter::once(Axis::strided(Step::run(count))).collect() }
    }

    fn push(&mut self, picks: &Picks, from: usize, to: usize) {
        let first = picks.get(0);
        self.origin.0 += first.0 * from;
        let axis = match picks {
            Picks::Listed(pairs) if pairs.len() > 1 => Axis::listed(pairs.clone(), from, to),
            Picks::Strided { step, count: count @ 2.., .. } => {
                self.origin.1 += first.1 * to;
                Axis::strided(Step { count: *count, from: from * step, to })
            }
            _ => return self.origin.1 += first.1 * to,
        };
        if !self.axes.last_mut().is_some_and(|outer| outer.absorb(&axis)) {
            self.axes.push(axis);
        }
    }

    /// How many places of the slab it fills.
    pub fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.step.count).product()
    }

    pub fn first(&self) -> usize {
        self.origin.0
    }

    /// The item after the last selected one.
    pub fn end(&self) -> usize {
        self.origin.0 + self.axes[0].extent() + 1
    }

    /// The length of the rows that are contiguous in both the chunk and the slab.
    pub fn run_len(&self) -> usize {
        match self.axes.last() {
            Some(Axis { step, list: None, .. }) if step.is_run() => step.count,
            _ => 1,
        }
    }

    /// Where the items lie in the slab, if they are one run.
    pub fn as_run(&self) -> Option<Range<usize>> {
        let (start, len) = (self.origin.1, self.run_len());
        (len == self.len() && self.axes[0].list.is_none()).then_some(start..start + len)
    }

    /// Whether the slab's rows run along one of the outer axes. Such a walk wants wide windows.
    pub fn transposes(&self) -> bool {
        matches!(&self.axes[..], [outer @ .., inner] if outer.iter().any(|it| transposes(it, inner)))
    }

    /// Visits the items in `window`. Of an item's places, the last in the slab comes last.
    pub fn batches(&self, window: &Range<usize>, visit: &mut dyn FnMut(Batch)) {
        visit_window(&self.axes, self.origin, window, visit);
    }

    /// If it has nothing but single items: where they count from in the slab, and those in `window`.
    pub fn points(&self, window: Range<usize>) -> Option<(usize, &[(usize, usize)])> {
        let [axis @ Axis { step: Step { from: 1, to: 1, .. }, list: Some(pairs), .. }] =
            &self.axes[..]
        else {
            return None;
        };
        let before = |item| axis.before(item, self.origin.0);
        (self.origin.0 == pairs[0].0)
            .then(|| (self.origin.1, &pairs[before(window.start)..before(window.end)]))
    }

    /// The start of the first pick of the outer `depth` axes that reaches `item` or lies after it.
    fn seek(&self, item: usize, depth: usize) -> Option<usize> {
        self.axes[..depth].iter().try_fold(self.origin.0, |at, axis| {
            let pick = axis.before(item, at + axis.reach);
            (pick < axis.step.count).then(|| axis.offsets(pick, (at, 0)).0)
        })
    }

    pub fn first_in(&self, window: Range<usize>) -> Option<usize> {
        self.seek(window.start, self.axes.len()).filter(|&first| first < window.end)
    }

    /// The smallest window that holds the same items.
    pub fn tighten(&self, window: Range<usize>) -> Option<Range<usize>> {
        let first = self.first_in(window.clone())?;
        let last = self.axes.iter().try_fold(self.origin.0, |at, axis| {
            Some(axis.offsets(axis.before(window.end, at).checked_sub(1)?, (at, 0)).0)
        })?;
        Some(first..last + 1)
    }

    /// Tight windows of up to `max_len` items that cover `window`, bridging up to `gap` others.
    pub fn stretches(
        &self,
        mut window: Range<usize>,
        gap: usize,
        max_len: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        // The axes from `depth` on have no gap to stop at, so all that they pick is one step.
        let has_gaps = |axis: &Axis| axis.widest.saturating_sub(axis.reach + 1) > gap;
        let depth = self.axes.iter().rposition(has_gaps).map_or(0, |axis| axis + 1);
        let step = 1 + self.axes.get(depth).map_or(0, Axis::extent);
        iter::from_fn(move || {
            let start = self.first_in(window.clone())?;
            let limit = start.saturating_add(max_len.max(1)).min(window.end);
            let mut end = self.seek(start, depth)? + step;
            while let Some(next) =
                self.first_in(end..end.saturating_add(gap).saturating_add(1).min(limit))
            {
                end = next + step;
            }
            window.start = end.min(limit);
            self.tighten(start..window.start)
        })
    }
}

fn transposes(outer: &Axis, inner: &Axis) -> bool {
    outer.list.is_none() && inner.list.is_none() && outer.step.to == 1
}

/// Visits what `axes` pick in `window`. Only the picks that its ends cut are searched further.
fn visit_window(
    axes: &[Axis],
    base: (usize, usize),
    window: &Range<usize>,
    visit: &mut dyn FnMut(Batch),
) {
    let Some((axis, inner)) = axes.split_first() else { return };
    let (first, last) = (base.0, base.0 + axis.reach);
    let touched = axis.before(window.start, last)..axis.before(window.end, first);
    let start = axis.before(window.start, first).min(touched.end);
    let end = axis.before(window.end, last).max(start);
    for pick in touched.start..start {
        visit_window(inner, axis.offsets(pick, base), window, visit);
    }
    if start < end {
        visit_picks(axes, start..end, base, visit);
    }
    for pick in end..touched.end {
        visit_window(inner, axis.offsets(pick, base), window, visit);
    }
}

/// Visits all that lies under some `picks` of the first axis.
fn visit_picks(
    axes: &[Axis],
    picks: Range<usize>,
    base: (usize, usize),
    visit: &mut dyn FnMut(Batch),
) {
    let [axis, rest @ ..] = axes else { return };
    let (start, step) = (axis.offsets(picks.start, base), Step { count: picks.len(), ..axis.step });
    match (rest, &axis.list) {
        ([], None) => visit(Batch { from: start.0, to: start.1, outer: Step::run(1), inner: step }),
        ([], Some(pairs)) => {
            let follows = |a: &(usize, usize), b: &(usize, usize)| *b == (a.0 + 1, a.1 + 1);
            let mut pick = picks.start;
            for run in pairs[picks].chunk_by(follows) {
                let ((from, to), inner) =
                    (axis.offsets(pick, base), Step { count: run.len(), ..step });
                visit(Batch { from, to, outer: Step::run(1), inner });
                pick += run.len();
            }
        }
        ([middle @ .., inner], None)
            if transposes(axis, inner) || (middle.is_empty() && inner.list.is_none()) =>
        {
            let mut rectangle =
                |(from, to)| visit(Batch { from, to, outer: step, inner: inner.step });
            each_offset(middle, start, &mut rectangle);
        }
        ([next, ..], _) => {
            picks.for_each(|pick| {
                visit_picks(rest, 0..next.step.count, axis.offsets(pick, base), visit)
            });
        }
    }
}

fn each_offset(axes: &[Axis], base: (usize, usize), visit: &mut dyn FnMut((usize, usize))) {
    let Some((axis, inner)) = axes.split_first() else { return visit(base) };
    (0..axis.step.count).for_each(|pick| each_offset(inner, axis.offsets(pick, base), visit));
}

/// Renumbers points from C order to `order`.
fn in_stored_order(pairs: &[(usize, usize)], shape: &[usize], order: &AxisOrder) -> Pairs {
    let (mut strides, mut stride) = (vec![0; shape.len()], 1);
    for axis in order.axes(shape.len()).rev() {
        strides[axis] = stride;
        stride *= shape[axis];
    }
    let renumber = |item: usize| {
        let digits = shape.iter().zip(&strides).rev();
        digits
            .fold((item, 0), |(rest, new), (len, stride)| (rest / len, new + rest % len * stride))
            .1
    };
    let mut pairs: Vec<_> =
        pairs.iter().map(|&(item, slab_index)| (renumber(item), slab_index)).collect();
    pairs.sort_unstable();
    pairs.into()
}
