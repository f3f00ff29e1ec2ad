//! What is selected along one axis.

use std::fmt::Display;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};
use std::sync::Arc;

use super::invalid;
use super::region::Line;
use crate::dtype::Index;
use crate::error::{Error, Mark, Result};

/// What is selected along one axis: an index, a range or a list of indices.
///
/// An index drops its axis from the result. A list keeps its order and its repeats. A negative
/// index, or one past the end, is an error when the selection is used.
///
/// ```
/// use hyperslab::{Axis, Selection};
///
/// let every_other_row = Selection::from((Axis::from(0..100).step(2), [7, 3, 3]));
/// let rank_at_run_time = Selection::from(vec![Axis::from(4), Axis::from(..)]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub(super) form: Form,
    pub(super) step: i128,
    /// Negatives count from the end and ranges are clamped, as in NumPy.
    pub(super) from_text: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Index(i128),
    Range(Option<i128>, Option<i128>),
    List(Arc<[i128]>),
}

impl Axis {
    /// Keeps every `step`th position, starting with the first. The step must be positive.
    #[must_use]
    pub fn step(self, step: impl Index) -> Axis {
        let step = if self.step > 0 { self.step.saturating_mul(step.to_i128()) } else { self.step };
        Axis { step, ..self }
    }

    fn new(form: Form) -> Axis {
        Axis { form, step: 1, from_text: false }
    }

    fn list<I: Index>(indices: impl IntoIterator<Item = I>) -> Axis {
        Axis::new(Form::List(indices.into_iter().map(I::to_i128).collect()))
    }

    /// The positions that it means on an axis of length `len`.
    pub(super) fn resolve(&self, len: u64) -> Result<Line> {
        if self.step < 1 {
            return Err(invalid(format_args!("a step must be positive, not {}", self.step)));
        }
        let step = u64::try_from(self.step).unwrap_or(u64::MAX);
        Ok(match &self.form {
            Form::Index(index) => Line::Index(position(*index, len, self.from_text)?),
            Form::List(indices) => {
                let kept = indices.iter().step_by(usize::try_from(step).unwrap_or(usize::MAX));
                let positions = kept.map(|&index| position(index, len, self.from_text));
                Line::Listed(positions.collect::<Result<_>>()?)
            }
            Form::Range(start, end) => {
                let Range { start, end } = self.bounds(*start, *end, len)?;
                let count = end.saturating_sub(start).div_ceil(step);
                Line::Strided { start, step: if count > 1 { step } else { 1 }, count }
            }
        })
    }

    fn bounds(&self, start: Option<i128>, end: Option<i128>, len: u64) -> Result<Range<u64>> {
        let len = i128::from(len);
        let (start, end) = (start.unwrap_or(0), end.unwrap_or(len));
        if self.from_text {
            let clamp = |at: i128| (if at < 0 { at + len } else { at }).clamp(0, len) as u64;
            return Ok(clamp(start)..clamp(end));
        }
        if [start, end].iter().any(|at| !(0..=len).contains(at)) {
            return Err(out_of_bounds(format_args!("{start}..{end}"), len, start.min(end) >= 0));
        }
        if start > end {
            return Err(invalid(format_args!("the range {start}..{end} runs backwards")));
        }
        Ok(start as u64..end as u64)
    }
}

/// Checks an index against a length.
pub(super) fn position(index: i128, len: u64, from_end: bool) -> Result<u64> {
    let at = if from_end && index < 0 { index + i128::from(len) } else { index };
    let at = u64::try_from(at).ok().filter(|&at| at < len);
    at.ok_or_else(|| out_of_bounds(format_args!("index {index}"), len, !from_end && index >= 0))
}

/// Text often comes from a person who holds no handle, so only Rust's indices get advice on growth.
fn out_of_bounds(what: impl Display, len: impl Display, growth_would_help: bool) -> Error {
    let error = invalid(format_args!("{what} is out of bounds for length {len}"));
    if growth_would_help { error.marked(Mark::PastTheEnd) } else { error }
}

impl<I: Index> From<I> for Axis {
    fn from(index: I) -> Axis {
        Axis::new(Form::Index(index.to_i128()))
    }
}

impl From<RangeFull> for Axis {
    fn from(_: RangeFull) -> Axis {
        Axis::new(Form::Range(None, None))
    }
}

macro_rules! from_ranges {
    ($($type:ident |$range:ident| $start:expr, $end:expr;)*) => {$(
        impl<I: Index> From<$type<I>> for Axis {
            fn from($range: $type<I>) -> Axis {
                Axis::new(Form::Range($start, $end))
            }
        }
    )*};
}

from_ranges! {
    Range |range| Some(range.start.to_i128()), Some(range.end.to_i128());
    RangeFrom |range| Some(range.start.to_i128()), None;
    RangeTo |range| None, Some(range.end.to_i128());
    RangeInclusive |range| Some(range.start().to_i128()), Some(range.end().to_i128() + 1);
    RangeToInclusive |range| None, Some(range.end.to_i128() + 1);
}

impl<I: Index> From<Vec<I>> for Axis {
    fn from(indices: Vec<I>) -> Axis {
        Axis::list(indices)
    }
}

impl<I: Index> From<&Vec<I>> for Axis {
    fn from(indices: &Vec<I>) -> Axis {
        indices.as_slice().into()
    }
}

impl<I: Index> From<&[I]> for Axis {
    fn from(indices: &[I]) -> Axis {
        Axis::list(indices.iter().copied())
    }
}

impl<I: Index, const N: usize> From<[I; N]> for Axis {
    fn from(indices: [I; N]) -> Axis {
        Axis::list(indices)
    }
}
