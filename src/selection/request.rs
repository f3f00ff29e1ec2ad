//! A selection as the caller gives it, before any array has checked it.

use std::ops::{Range, RangeFull};
use std::sync::Arc;

use super::axis::Axis;
use super::invalid;
use super::key::axis_named;
use super::mask::{Mask, Overlay};
use super::points::Points;
use super::region::{Line, Region};
use crate::dtype::{Index, IntoShape};
use crate::error::{Error, Result};

/// The elements of an array that a read or a write is about.
///
/// Methods take anything that converts to one: an index, a range, a tuple of [`Axis`] values, or a
/// `Vec` of axes or of ranges. Omitted axes are whole. Lists select along each axis by itself, as
/// zarr-python's `oindex` does. A list always stands in a tuple, since `[7, 3]` alone could mean two
/// rows or one element.
///
/// Text follows NumPy: negative indices count from the end, slices are clamped, and `...` stands for
/// the axes between. In Rust, a negative index or one past the end is an error, so that an integer
/// which wrapped cannot select other data.
///
/// ```
/// use hyperslab::Selection;
///
/// let by_position = Selection::from((0, 100..200, ..));
/// let row_ids: Vec<u64> = vec![7, 3, 3];
/// let these_rows = Selection::from((&row_ids, ..));
/// let by_name = Selection::all().along("time", 0).along("lat", 100..200);
/// let stations = Selection::points([[0, 512, 80], [0, 97, 1203]]);
/// let last_day: Selection = "-1, ::2, [3, 9]".parse()?;
/// let named: Selection = "time=-1, lat=100:200".parse()?;
/// # Ok::<(), hyperslab::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection {
    pub(super) leading: Vec<Axis>,
    /// The axes after a `...`.
    pub(super) trailing: Vec<Axis>,
    pub(super) named: Vec<(String, Axis)>,
    scattered: Option<Scattered>,
    /// The selections that this one selects within, from the outermost. They have no `outer`.
    outer: Vec<Selection>,
}

/// Elements that form no grid.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Scattered {
    Points(Arc<Points>),
    Mask(Arc<Mask>),
}

impl Selection {
    /// The whole array.
    pub fn all() -> Selection {
        Selection::default()
    }

    /// Selects along the axis that has this dimension name.
    #[must_use]
    pub fn along(mut self, dimension: impl Into<String>, axis: impl Into<Axis>) -> Selection {
        self.named.push((dimension.into(), axis.into()));
        self
    }

    /// Single elements, each with an index for every axis. The result has one axis, in this order.
    pub fn points<I: Index>(points: impl IntoIterator<Item = impl AsRef<[I]>>) -> Selection {
        Selection::of(Scattered::Points(Arc::new(Points::new(points))))
    }

    /// The elements at which booleans in C order are true. The result has one axis, in that order.
    ///
    /// `shape` is the array's, but a length of 1 at its start or end stands for that whole axis. To
    /// mask a window, select that first and [`then`](Selection::then) the mask.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, Location, Selection, Slab};
    /// # let file = Slab::from_vec([2, 3], (0..6).collect())?.to_npy()?;
    /// # let zero_to_5 = Array::open(Location::from_bytes(file)).await?;
    /// let in_each_row = Selection::mask([1, 3], &[true, false, true])?;
    /// assert_eq!(zero_to_5.read(in_each_row).await?.as_slice::<i32>()?, [0, 2, 3, 5]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If there are more or fewer booleans than the shape has items.
    pub fn mask(shape: impl IntoShape, booleans: &[bool]) -> Result<Selection> {
        Ok(Selection::of(Scattered::Mask(Arc::new(Mask::new(shape.to_shape()?, booleans)?))))
    }

    fn of(scattered: Scattered) -> Selection {
        Selection { scattered: Some(scattered), ..Selection::all() }
    }

    /// Selects within what this one selects, as a second read of its result would. Only the
    /// elements that are left are read or written.
    ///
    /// The axes that this one keeps also keep their dimension names. A later
    /// [`along`](Selection::along) adds to `inner`.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, Location, Selection, Slab};
    /// # let file = Slab::from_vec([100], (0..100).collect())?.to_npy()?;
    /// # let zero_to_99 = Array::open(Location::from_bytes(file)).await?;
    /// let wanted: Selection = "-50::10".parse()?;
    /// let first_page = zero_to_99.read(wanted.then(0..3)).await?;
    /// assert_eq!(first_page.as_slice::<i32>()?, [50, 60, 70]);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn then(mut self, inner: impl Into<Selection>) -> Selection {
        let (mut outer, mut inner) = (std::mem::take(&mut self.outer), inner.into());
        outer.push(self);
        outer.append(&mut inner.outer);
        Selection { outer, ..inner }
    }

    /// Whether it needs no order of the axes.
    pub(crate) fn is_by_name(&self) -> bool {
        let is_named = |it: &Selection| {
            it.leading.is_empty() && it.trailing.is_empty() && it.scattered.is_none()
        };
        self.outer.iter().chain([self]).all(is_named)
    }

    pub(crate) fn names_dimensions(&self) -> bool {
        self.outer.iter().chain([self]).any(|stage| !stage.named.is_empty())
    }

    /// Checks it against an array's shape and dimension names.
    pub(crate) fn resolve(&self, shape: &[u64], names: Option<&[String]>) -> Result<Region> {
        let mut stages = self.outer.iter().chain([self]);
        let first = stages.next().unwrap_or(self).resolve_alone(shape, names)?;
        stages.try_fold(first, |region, stage| {
            let names = names.and_then(|names| region.kept(names));
            let inner = stage.resolve_alone(&region.shape(), names.as_deref());
            let within = |error: Error| {
                // Made anew, so that it no longer says that growth would help.
                invalid(error)
                    .context(format_args!("within a selection of shape {:?}", region.shape()))
            };
            Ok(region.then(&inner.map_err(within)?))
        })
    }

    fn resolve_alone(&self, shape: &[u64], names: Option<&[String]>) -> Result<Region> {
        match &self.scattered {
            None => {}
            Some(_) if !self.named.is_empty() => {
                return Err(invalid("a selection of points cannot name dimensions as well"));
            }
            Some(Scattered::Points(points)) => return points.resolve(shape),
            Some(Scattered::Mask(mask)) => {
                let lines = shape.iter().map(|&len| Line::from(0..len)).collect();
                return Ok(Region::Masked(lines, Overlay::new(mask.clone(), shape)?));
            }
        }
        let (rank, given) = (shape.len(), self.leading.len() + self.trailing.len());
        if given > rank {
            return Err(invalid(format_args!("too many indices: {given} for {rank} axes")));
        }
        let between = std::iter::repeat_n(None, rank - given);
        let mut axes: Vec<Option<&Axis>> = self
            .leading
            .iter()
            .map(Some)
            .chain(between)
            .chain(self.trailing.iter().map(Some))
            .collect();
        for (name, axis) in &self.named {
            if axes[axis_named(name, names)?].replace(axis).is_some() {
                return Err(invalid(format_args!("the dimension {name:?} is selected twice")));
            }
        }
        let lines = axes.iter().zip(shape).enumerate().map(|(number, (axis, &len))| match axis {
            Some(axis) => {
                axis.resolve(len).map_err(|error| match names.and_then(|all| all.get(number)) {
                    Some(name) => error.context(format_args!("axis {number} ({name})")),
                    None => error.context(format_args!("axis {number}")),
                })
            }
            None => Ok(Line::from(0..len)),
        });
        Ok(Region::Grid(lines.collect::<Result<_>>()?))
    }
}

impl Region {
    /// A selection of just these elements.
    pub fn to_selection(&self) -> Selection {
        let axis = |line: &Line| match *line {
            Line::Index(at) => Axis::from(at),
            Line::Strided { count: 0, .. } => Axis::from(0..0),
            Line::Strided { start, step, count } => {
                Axis::from(start..=line.at(count - 1)).step(step)
            }
            Line::Listed(ref positions) => Axis::from(&positions[..]),
        };
        let grid = |lines: &[Line]| Selection::from(lines.iter().map(axis).collect::<Vec<_>>());
        match self {
            Region::Grid(lines) => grid(lines),
            Region::Masked(lines, overlay) => {
                grid(lines).then(Selection::of(Scattered::Mask(overlay.mask.clone())))
            }
            Region::Points { count, coords } => {
                let rank = coords.len() / count.max(&1);
                Selection::points((0..*count).map(|point| &coords[point * rank..][..rank]))
            }
        }
    }
}

impl From<Vec<Axis>> for Selection {
    fn from(axes: Vec<Axis>) -> Selection {
        Selection { leading: axes, ..Selection::all() }
    }
}

impl From<Axis> for Selection {
    fn from(axis: Axis) -> Selection {
        vec![axis].into()
    }
}

impl<I: Index> From<I> for Selection {
    fn from(index: I) -> Selection {
        Axis::from(index).into()
    }
}

macro_rules! from_ranges {
    ($($type:ident),*) => {$(
        impl<I: Index> From<std::ops::$type<I>> for Selection {
            fn from(range: std::ops::$type<I>) -> Selection {
                Axis::from(range).into()
            }
        }
    )*};
}

from_ranges!(Range, RangeFrom, RangeTo, RangeInclusive, RangeToInclusive);

impl From<RangeFull> for Selection {
    fn from(_: RangeFull) -> Selection {
        Selection::all()
    }
}

impl<I: Index> From<Vec<Range<I>>> for Selection {
    fn from(ranges: Vec<Range<I>>) -> Selection {
        ranges.into_iter().map(Axis::from).collect::<Vec<_>>().into()
    }
}

impl From<&Selection> for Selection {
    fn from(selection: &Selection) -> Selection {
        selection.clone()
    }
}

macro_rules! from_tuples {
    ($($type:ident $field:tt),* ;) => {};
    ($($type:ident $field:tt),* ; $next:ident $next_field:tt $($rest:tt)*) => {
        impl<$($type: Into<Axis>,)* $next: Into<Axis>> From<($($type,)* $next,)> for Selection {
            fn from(axes: ($($type,)* $next,)) -> Selection {
                vec![$(axes.$field.into(),)* axes.$next_field.into()].into()
            }
        }
        from_tuples!($($type $field,)* $next $next_field; $($rest)*);
    };
}

from_tuples!(; A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
