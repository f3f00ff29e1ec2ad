//! What reading a variable gives.

use super::cf::{Calendar, Date};
use crate::error::{Error, ErrorKind, Result};
use crate::slab::Slab;

/// Physical values, with the names of their dimensions and the labels that were selected.
///
/// The values have the type that xarray gives them, and a missing one is NaN or NaT. Where xarray
/// gives cftime's objects, they are `timedelta64[us]` since 1970-01-01 in their own calendar, so that
/// nothing takes them for Gregorian dates. [`dates`](LabeledSlab::dates) reads both kinds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabeledSlab {
    pub(super) name: String,
    pub(super) values: Slab,
    pub(super) dimensions: Vec<String>,
    pub(super) coordinates: Vec<LabeledSlab>,
    pub(super) calendar: Option<Calendar>,
}

impl LabeledSlab {
    /// The labels of one dimension.
    pub(super) fn along(dimension: &str, values: Slab, calendar: Option<Calendar>) -> LabeledSlab {
        let dimensions = vec![dimension.to_owned(); values.shape().len()];
        LabeledSlab {
            name: dimension.into(),
            values,
            dimensions,
            coordinates: Vec::new(),
            calendar,
        }
    }

    /// The name of the variable or the coordinate.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The values.
    pub fn values(&self) -> &Slab {
        &self.values
    }

    /// The values, without a copy.
    pub fn into_values(self) -> Slab {
        self.values
    }

    /// Whether nothing was selected, as by a range that holds no label.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The name of each axis of the values. An empty one means none.
    pub fn dimension_names(&self) -> &[String] {
        &self.dimensions
    }

    /// The selected labels of each of the variable's dimensions that has a coordinate. Those of a
    /// dropped axis have rank 0, and tell which label was the nearest.
    pub fn coordinates(&self) -> &[LabeledSlab] {
        &self.coordinates
    }

    /// One of the [`coordinates`](LabeledSlab::coordinates).
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if none has this name.
    pub fn coordinate(&self, name: &str) -> Result<&LabeledSlab> {
        self.coordinates.iter().find(|coordinate| coordinate.name == name).ok_or_else(|| {
            let names = Vec::from_iter(self.coordinates.iter().map(LabeledSlab::name));
            let cause = format_args!("no coordinate is named {name:?}; there are {names:?}");
            Error::new(ErrorKind::NotFound, cause).context(&self.name)
        })
    }

    /// The calendar, if the values are dates.
    pub fn calendar(&self) -> Option<Calendar> {
        self.calendar
    }

    /// The values as dates. A missing one is `None`.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless they are dates.
    pub fn dates(&self) -> Result<Vec<Option<Date>>> {
        Date::all_in(&self.values, self.calendar).map_err(|error| error.context(&self.name))
    }
}
