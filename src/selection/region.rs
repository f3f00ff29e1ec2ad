//! A selection that has been checked against an array's shape.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::Coords;
use super::invalid;
use super::mask::Overlay;
use crate::error::Result;

/// Elements of an array, all in bounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Region {
    /// Every combination of one position from each axis.
    Grid(Vec<Line>),
    /// `count` points, whose coordinates lie end to end.
    Points { count: usize, coords: Arc<Vec<u64>> },
    /// Those values of a grid's slab that a mask keeps, in a row.
    Masked(Vec<Line>, Overlay),
}

/// Positions along one axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Line {
    /// One position, whose axis is dropped from the result.
    Index(u64),
    Strided {
        start: u64,
        step: u64,
        count: u64,
    },
    Listed(Arc<[u64]>),
}

impl From<Range<u64>> for Line {
    fn from(range: Range<u64>) -> Line {
        Line::Strided { start: range.start, step: 1, count: range.end - range.start }
    }
}

impl Line {
    pub fn len(&self) -> u64 {
        match self {
            Line::Index(_) => 1,
            Line::Strided { count, .. } => *count,
            Line::Listed(positions) => positions.len() as u64,
        }
    }

    /// Its position that is numbered `number`.
    pub fn at(&self, number: u64) -> u64 {
        match self {
            Line::Index(at) => *at,
            Line::Strided { start, step, .. } => start + number * step,
            Line::Listed(positions) => positions[number as usize],
        }
    }

    pub fn is_kept(&self) -> bool {
        !matches!(self, Line::Index(_))
    }

    /// Its positions, if they are one unbroken run.
    fn run(&self) -> Option<Range<u64>> {
        match *self {
            Line::Index(at) => Some(at..at + 1),
            Line::Strided { start, step: 1, count } => Some(start..start + count),
            _ => None,
        }
    }

    /// The numbers of the positions that follow each other in the chunk of position `number`. Of a
    /// list, which may repeat itself, it takes no more to each side than a chunk is long.
    pub(super) fn in_same_chunk(&self, number: u64, chunk: u64) -> Range<u64> {
        match *self {
            Line::Index(_) => 0..1,
            Line::Strided { start, step, count } => {
                let origin = (start + number * step) / chunk * chunk;
                let reaching = |at: u64| at.saturating_sub(start).div_ceil(step).min(count);
                reaching(origin)..reaching(origin.saturating_add(chunk))
            }
            Line::Listed(ref all) => {
                let (before, after) = all.split_at(number as usize);
                let is_same = |at: &&u64| **at / chunk == after[0] / chunk;
                let before = before.iter().rev().take(chunk as usize).take_while(is_same).count();
                let after = after.iter().take(chunk as usize).take_while(is_same).count();
                number - before as u64..number + after as u64
            }
        }
    }

    /// Those of its positions that are numbered `range`.
    fn slice(&self, range: Range<u64>) -> Line {
        match *self {
            Line::Index(at) => Line::Index(at),
            Line::Strided { start, step, .. } => Line::Strided {
                start: start + range.start * step,
                step,
                count: range.end - range.start,
            },
            Line::Listed(ref all) => {
                Line::Listed(all[range.start as usize..range.end as usize].into())
            }
        }
    }
}

impl Region {
    /// The box with these ranges.
    pub fn from_ranges(ranges: impl IntoIterator<Item = Range<u64>>) -> Region {
        Region::Grid(ranges.into_iter().map(Line::from).collect())
    }

    /// The shape of the slab that holds its values.
    pub fn shape(&self) -> Vec<u64> {
        match self {
            Region::Grid(lines) => {
                lines.iter().filter(|line| line.is_kept()).map(Line::len).collect()
            }
            Region::Points { count, .. } => vec![*count as u64],
            Region::Masked(_, overlay) => vec![overlay.len() as u64],
        }
    }

    /// How many values it has, or `u64::MAX` if that is more.
    pub fn len(&self) -> u64 {
        match self {
            Region::Grid(lines) => lines.iter().map(Line::len).fold(1, u64::saturating_mul),
            Region::Points { count, .. } => *count as u64,
            Region::Masked(_, overlay) => overlay.len() as u64,
        }
    }

    /// The cell in which its first value lies, if it is a grid that has one.
    pub fn first_cell(&self, cell_shape: &[u64]) -> Option<Vec<u64>> {
        let Region::Grid(lines) = self else { return None };
        let cell = |(line, len): (&Line, &u64)| (line.len() > 0).then(|| line.at(0) / len);
        lines.iter().zip(cell_shape).map(cell).collect()
    }

    /// How many positions or booleans it spells out, which is what planning it costs.
    pub fn listed_len(&self) -> u64 {
        let listed = |line: &Line| if let Line::Listed(all) = line { all.len() as u64 } else { 0 };
        match self {
            Region::Grid(lines) => lines.iter().map(listed).sum(),
            Region::Points { count, .. } => *count as u64,
            Region::Masked(lines, _) => {
                lines.iter().map(Line::len).fold(1, u64::saturating_mul) / 64
            }
        }
    }

    /// How many of its elements lie in a box, unless it is made of lists, which may repeat one.
    pub fn count_in(&self, ranges: impl Iterator<Item = Range<u64>>) -> Option<u64> {
        let Region::Grid(lines) = self else { return None };
        let count = |(line, range): (&Line, Range<u64>)| match *line {
            Line::Index(at) => Some(u64::from(range.contains(&at))),
            Line::Strided { start, step, count } => {
                let before = |edge: u64| edge.saturating_sub(start).div_ceil(step).min(count);
                Some(before(range.end) - before(range.start))
            }
            Line::Listed(_) => None,
        };
        lines.iter().zip(ranges).map(count).product()
    }

    /// The part of it that gives the box of its slab at `origin` with this `shape`.
    pub fn slice(&self, origin: &[u64], shape: &[u64]) -> Region {
        let mut ranges = origin.iter().zip(shape).map(|(&start, &len)| start..start + len);
        match self {
            Region::Grid(lines) => {
                let cut = |line: &Line| {
                    let range = if line.is_kept() { ranges.next() } else { None };
                    range.map_or_else(|| line.clone(), |range| line.slice(range))
                };
                Region::Grid(lines.iter().map(cut).collect())
            }
            _ => self.pick_points(&Line::from(origin[0]..origin[0] + shape[0])),
        }
    }

    /// Some of its values, if those lie in a row.
    pub(super) fn pick_points(&self, numbers: &Line) -> Region {
        let coords = (0..numbers.len()).flat_map(|i| self.point(numbers.at(i)));
        match numbers {
            Line::Index(_) => Region::Grid(coords.map(Line::Index).collect()),
            _ => {
                Region::Points { count: numbers.len() as usize, coords: Arc::new(coords.collect()) }
            }
        }
    }

    /// The coordinates of one of its values, if those lie in a row.
    pub(super) fn point(&self, number: u64) -> Coords {
        match self {
            Region::Grid(_) => Coords::new(),
            Region::Points { count, coords } => {
                let rank = coords.len() / count;
                coords[number as usize * rank..][..rank].into()
            }
            Region::Masked(lines, overlay) => {
                let mut rest = overlay.nth_kept(number as usize) as u64;
                let position = |line: &Line| {
                    let number = rest % line.len();
                    rest /= line.len();
                    line.at(number)
                };
                let mut coords: Coords = lines.iter().rev().map(position).collect();
                coords.reverse();
                coords
            }
        }
    }

    /// Merges the last axes of an array for as long as the region is one run in them. Gives the
    /// lines before, the merged axis's length, and the run in it.
    fn merge_tail(&self, shape: &[u64]) -> Option<(&[Line], u64, Range<u64>)> {
        let Region::Grid(lines) = self else { return None };
        let (mut outer, mut len, mut run) = (lines.len(), 1_u64, 0..1);
        while let Some(next) = outer.checked_sub(1).and_then(|axis| lines[axis].run()) {
            if next.is_empty() || (run != (0..len) && next.end - next.start > 1) {
                break;
            }
            outer -= 1;
            let merged = len.checked_mul(shape[outer])?;
            run = next.start * len + run.start..(next.end - 1) * len + run.end;
            len = merged;
        }
        Some((&lines[..outer], len, run))
    }

    /// Its C-order indices in an array of this shape, if they are one unbroken run.
    pub fn run(&self, shape: &[u64]) -> Option<Range<u64>> {
        self.merge_tail(shape).and_then(|(outer, _, run)| outer.is_empty().then_some(run))
    }

    /// For items of `bits` bits packed in C order: the shape of the array seen as bytes, and this
    /// region in it.
    pub fn packed(&self, shape: &[u64], bits: u64) -> Result<(Vec<u64>, Region)> {
        let bytes =
            |items: u64| items.checked_mul(bits).filter(|all| all % 8 == 0).map(|all| all / 8);
        let as_bytes = self.merge_tail(shape).and_then(|(outer, len, run)| {
            let shape = [&shape[..outer.len()], &[bytes(len)?]].concat();
            let lines = [outer, &[Line::from(bytes(run.start)?..bytes(run.end)?)]].concat();
            Some((shape, Region::Grid(lines)))
        });
        as_bytes.ok_or_else(|| {
            invalid(format_args!(
                "a slice of packed {bits}-bit values must start and end on a byte"
            ))
        })
    }
}
