//! Slabs of datetimes and timedeltas.

use super::Slab;
use super::buffer::append;
use crate::dtype::{DataType, IntoShape};
use crate::error::{Error, Result};

/// NumPy's NaT.
const NOT_A_TIME: i64 = i64::MIN;

impl Slab {
    /// A slab of a `DateTime` or `TimeDelta` type, from counts of its step. `None` is NaT.
    ///
    /// # Errors
    ///
    /// For any other type, if there are more or fewer counts than the shape has items, or if one
    /// is `Some(i64::MIN)`, which would be read as NaT.
    ///
    /// ```
    /// use hyperslab::{DataType, Slab, TimeUnit};
    ///
    /// let days = DataType::DateTime(TimeUnit::Day.into());
    /// let slab = Slab::from_times(days, [2], [Some(19_723), None])?; // 2024-01-01, NaT
    /// assert_eq!(slab.times()?, [Some(19_723), None]);
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn from_times(
        data_type: DataType,
        shape: impl IntoShape,
        counts: impl IntoIterator<Item = Option<i64>>,
    ) -> Result<Slab> {
        if !is_time(&data_type) {
            let message = format_args!("{data_type} is neither a datetime nor a timedelta");
            return Err(Error::mismatch(message));
        }
        Slab::collect(data_type, shape.to_shape()?, counts, |index, count, bytes| {
            if count == Some(NOT_A_TIME) {
                let message = format_args!("item {index} is the count that means NaT; give None");
                return Err(Error::invalid(message));
            }
            append(bytes, &count.unwrap_or(NOT_A_TIME).to_le_bytes())
        })
    }

    /// The items of a `DateTime` or `TimeDelta` slab, as counts of the type's
    /// [`TimeStep`](crate::TimeStep). A datetime counts from the start of 1970. NaT is `None`.
    ///
    /// # Errors
    ///
    /// For any other type. xarray stores its times as plain numbers, with an attribute `units`.
    pub fn times(&self) -> Result<Vec<Option<i64>>> {
        if !is_time(self.data_type()) {
            return Err(self.not("datetimes or timedeltas"));
        }
        let counts = self.as_bytes().as_chunks().0.iter().copied().map(i64::from_le_bytes);
        Ok(counts.map(|count| (count != NOT_A_TIME).then_some(count)).collect())
    }
}

fn is_time(data_type: &DataType) -> bool {
    matches!(data_type, DataType::DateTime(_) | DataType::TimeDelta(_))
}
