//! A region of another region's slab, as a region of the array.

use std::sync::Arc;

use super::region::{Line, Region};

impl Line {
    fn then(&self, inner: &Line) -> Line {
        match (self, inner) {
            (_, &Line::Index(number)) => Line::Index(self.at(number)),
            // An empty line may start past the end, where there is no position.
            _ if inner.len() == 0 => Line::from(0..0),
            (Line::Strided { step: outer, .. }, &Line::Strided { start, step, count }) => {
                let step = if count > 1 { outer * step } else { 1 };
                Line::Strided { start: self.at(start), step, count }
            }
            _ => Line::Listed((0..inner.len()).map(|number| self.at(inner.at(number))).collect()),
        }
    }
}

impl Region {
    /// The names of its slab's axes, given those of the array's.
    pub fn kept(&self, names: &[String]) -> Option<Vec<String>> {
        let Region::Grid(lines) = self else { return None };
        let kept = lines.iter().zip(names).filter(|(line, _)| line.is_kept());
        Some(kept.map(|(_, name)| name.clone()).collect())
    }

    /// The elements that `inner` picks from its slab.
    pub fn then(&self, inner: &Region) -> Region {
        let within = |lines, inner| map_kept(lines, inner, Line::then, Line::clone);
        match (self, inner) {
            (Region::Grid(lines), Region::Grid(inner)) => Region::Grid(within(lines, inner)),
            (Region::Grid(lines), Region::Masked(inner, overlay)) => {
                Region::Masked(within(lines, inner), overlay.clone())
            }
            (Region::Grid(lines), &Region::Points { count, .. }) => {
                let at = |line: &Line, &number: &u64| line.at(number);
                let point = |number| map_kept(lines, &inner.point(number), at, |line| line.at(0));
                Region::Points {
                    count,
                    coords: Arc::new((0..count as u64).flat_map(point).collect()),
                }
            }
            (_, Region::Grid(inner)) => self.pick_points(&inner[0]),
            _ => self.pick_points(&Line::Listed(
                (0..inner.len()).map(|it| inner.point(it)[0]).collect(),
            )),
        }
    }
}

/// Maps each kept line along with the next of `inner`, and each dropped one alone.
fn map_kept<I, T>(
    lines: &[Line],
    inner: &[I],
    kept: impl Fn(&Line, &I) -> T,
    dropped: impl Fn(&Line) -> T,
) -> Vec<T> {
    let mut inner = inner.iter();
    let one = |line: &Line| match line.is_kept().then(|| inner.next()).flatten() {
        Some(inner) => kept(line, inner),
        None => dropped(line),
    };
    lines.iter().map(one).collect()
}
