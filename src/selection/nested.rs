//! A region of another region's slab, as a region of the array.

use super::region::{Line, Region};

impl Line {
    /// Its position that is numbered `number`.
    pub fn at(&self, number: u64) -> u64 {
        match self {
            Line::Index(at) => *at,
            Line::Strided { start, step, .. } => start + number * step,
            Line::Listed(positions) => positions[number as usize],
        }
    }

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
        match (self, inner) {
            (Region::Grid(lines), Region::Grid(inner)) => {
                Region::Grid(map_kept(lines, inner, Line::then, Line::clone))
            }
            (Region::Grid(lines), &Region::Points { count, .. }) => {
                let at = |line: &Line, &number: &u64| line.at(number);
                let point = |number| map_kept(lines, inner.point(number), at, |line| line.at(0));
                Region::Points { count, coords: (0..count as u64).flat_map(point).collect() }
            }
            (Region::Points { .. }, Region::Points { coords, .. }) => {
                self.pick_points(&Line::Listed(coords.clone()))
            }
            (Region::Points { .. }, Region::Grid(inner)) => self.pick_points(&inner[0]),
        }
    }

    fn pick_points(&self, numbers: &Line) -> Region {
        let coords = (0..numbers.len()).flat_map(|i| self.point(numbers.at(i))).copied();
        match numbers {
            Line::Index(_) => Region::Grid(coords.map(Line::Index).collect()),
            _ => Region::Points { count: numbers.len() as usize, coords: coords.collect() },
        }
    }

    /// The coordinates of one of its points. A grid has none.
    fn point(&self, number: u64) -> &[u64] {
        let Region::Points { count, coords } = self else { return &[] };
        let rank = coords.len() / count;
        &coords[number as usize * rank..][..rank]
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
