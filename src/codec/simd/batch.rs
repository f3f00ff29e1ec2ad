//! The unit of work of a kernel: a rectangle of items, with strides on both sides.

/// One direction of a [`Batch`]. Strides are in items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub count: usize,
    pub from: usize,
    pub to: usize,
}

impl Step {
    /// `count` items that are neighbours on both sides.
    pub const fn run(count: usize) -> Step {
        Step { count, from: 1, to: 1 }
    }

    pub fn is_run(self) -> bool {
        self.from == 1 && self.to == 1
    }

    fn reversed(self) -> Step {
        Step { count: self.count, from: self.to, to: self.from }
    }
}

/// Moves item `from + i * outer.from + j * inner.from` to `to + i * outer.to + j * inner.to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Batch {
    pub from: usize,
    pub to: usize,
    pub outer: Step,
    pub inner: Step,
}

impl Batch {
    pub fn run(from: usize, to: usize, count: usize) -> Batch {
        Batch { from, to, outer: Step::run(1), inner: Step::run(count) }
    }

    pub fn len(&self) -> usize {
        self.outer.count * self.inner.count
    }

    /// The same pairs of items, moved the other way.
    pub fn reversed(self) -> Batch {
        let (outer, inner) = (self.outer.reversed(), self.inner.reversed());
        Batch { from: self.to, to: self.from, outer, inner }
    }

    /// The same moves, with rows that are contiguous in the target if either direction is.
    pub fn along_target(self) -> Batch {
        let swaps = self.inner.to != 1 && self.outer.to == 1 && self.outer.count > 1;
        if swaps { Batch { outer: self.inner, inner: self.outer, ..self } } else { self }
    }

    /// The first item of each row, in the source and in the target.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let Batch { from, to, outer, .. } = *self;
        (0..outer.count).map(move |i| (from + i * outer.from, to + i * outer.to))
    }

    /// Every item, in the source and in the target.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let Step { count, from, to } = self.inner;
        self.rows().flat_map(move |row| (0..count).map(move |j| (row.0 + j * from, row.1 + j * to)))
    }

    /// The start and length of each stretch that is contiguous in the target.
    pub fn target_runs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let batch = self.along_target();
        let Step { count, to: stride, .. } = batch.inner;
        let (runs, len) = if stride == 1 { (1, count) } else { (count, 1) };
        batch.rows().flat_map(move |(_, to)| (0..runs).map(move |j| (to + j * stride, len)))
    }

    /// Splits it into rectangles of at most `rows` by `columns` items.
    #[inline]
    pub(super) fn tiles(&self, rows: usize, columns: usize) -> impl Iterator<Item = Batch> + use<> {
        let Batch { from, to, outer, inner } = *self;
        (0..outer.count).step_by(rows).flat_map(move |i| {
            (0..inner.count).step_by(columns).map(move |j| Batch {
                from: from + i * outer.from + j * inner.from,
                to: to + i * outer.to + j * inner.to,
                outer: Step { count: rows.min(outer.count - i), ..outer },
                inner: Step { count: columns.min(inner.count - j), ..inner },
            })
        })
    }

    /// Whether it stays within a source and a target of these lengths, with items of `size` bytes.
    pub(super) fn fits(&self, size: usize, source: usize, target: usize) -> bool {
        let source_end = |batch: &Batch| {
            let reach = |step: Step| step.count.checked_sub(1)?.checked_mul(step.from);
            let last = batch.from.checked_add(reach(batch.outer)?)?;
            last.checked_add(reach(batch.inner)?)?.checked_add(1)?.checked_mul(size)
        };
        source_end(self).is_some_and(|end| end <= source)
            && source_end(&self.reversed()).is_some_and(|end| end <= target)
    }
}
