//! From physical values to stored ones. A value that does not fit is an error.

use std::fmt::Display;

use super::clock::Clock;
use super::date::{Date, Nanos, nanos_in, step_nanos};
use super::encoding::{Encoding, is_float, is_integer, is_missing, reinterpret};
use crate::dtype::{ByteOrder, DataType};
use crate::error::{Error, Result};
use crate::slab::Slab;

/// How far a time may move when it is stored as a float.
const MAX_TIME_ERROR: Nanos = 1_000_000;

impl Encoding {
    /// The stored item that reads as missing, in a slab of rank 0: `_FillValue`, `missing_value`, NaN or
    /// NaT.
    pub fn missing(&self) -> Option<Slab> {
        let item = match (self.masks.first(), &self.packed) {
            (_, DataType::DateTime(_) | DataType::TimeDelta(_)) => Slab::scalar(i64::MIN),
            (Some(mask), _) => mask.clone(),
            (_, DataType::Int64) if self.clock.is_some() && !self.is_scaled() => {
                Slab::scalar(i64::MIN)
            }
            (_, other) => Slab::scalar(f64::NAN).cast(other.clone()).ok()?,
        };
        reinterpret(item, &self.stored).ok()
    }

    /// Packs physical values into the stored type, on the calling thread.
    ///
    /// Numbers may be of any type, with NaN for missing. Dates are `datetime64`, text, or what
    /// decoding gives in this calendar.
    pub fn encode(&self, values: &Slab) -> Result<Slab> {
        let packed = match (&self.clock, &self.stored) {
            (Some(clock), _) => self.pack_times(values, clock)?,
            (_, DataType::DateTime(_) | DataType::TimeDelta(_)) => self.count_steps(values)?,
            _ if self.is_scaled() => {
                self.pack(values, values.cast(DataType::Float64)?.to_vec()?)?
            }
            _ if is_float(values.data_type()) && !self.masks.is_empty() && self.is_numeric() => {
                self.mask_nans(values)?
            }
            _ => self.refuse_masks(values, values.cast(self.packed.clone())?, |_| false)?,
        };
        reinterpret(packed, &self.stored)
    }

    fn is_numeric(&self) -> bool {
        is_integer(&self.packed) || is_float(&self.packed)
    }

    fn mask_nans(&self, values: &Slab) -> Result<Slab> {
        if self.masks.iter().all(is_missing) {
            return values.cast(self.packed.clone());
        }
        self.pack(values, values.cast(DataType::Float64)?.to_vec()?)
    }

    /// Undoes the scale and the offset of `numbers`, which stand for `values`, and marks their NaNs.
    fn pack(&self, values: &Slab, mut numbers: Vec<f64>) -> Result<Slab> {
        let (scale, offset) = (self.scale.unwrap_or(1.0), self.offset.unwrap_or(0.0));
        let rounds = self.is_scaled() && is_integer(&self.packed);
        let is_missing: Vec<bool> = numbers.iter().map(|number| number.is_nan()).collect();
        for number in &mut numbers {
            let exact = if number.is_nan() { 1.0 } else { (*number - offset) / scale };
            *number = if rounds { exact.round_ties_even() } else { exact };
        }
        let packed = Slab::from_vec(values.shape(), numbers)?.cast(self.packed.clone());
        let packed = packed.map_err(|error| match self.is_scaled() {
            true => error.context(format_args!("packed with scale {scale} and offset {offset}")),
            false => error,
        })?;
        self.mark_missing(values, packed, &is_missing)
    }

    fn mark_missing(&self, values: &Slab, packed: Slab, is_missing: &[bool]) -> Result<Slab> {
        let packed = self.refuse_masks(values, packed, |index| is_missing[index])?;
        let Some(first) = is_missing.iter().position(|&is_missing| is_missing) else {
            return Ok(packed);
        };
        let missing = self.missing().ok_or_else(|| {
            let error = values.misfit("the missing value", first, &self.stored);
            error.advise("the variable needs a `_FillValue` or a `missing_value` for that")
        })?;
        let (missing, mut bytes) = (missing.as_bytes(), packed.as_bytes().to_vec());
        for (item, _) in bytes.chunks_mut(missing.len()).zip(is_missing).filter(|it| *it.1) {
            item.copy_from_slice(missing);
        }
        Slab::from_bytes(self.packed.clone(), values.shape(), ByteOrder::Little, bytes)
    }

    /// Refuses a number that would read as missing, though it is not.
    fn refuse_masks(
        &self,
        values: &Slab,
        packed: Slab,
        is_missing: impl Fn(usize) -> bool,
    ) -> Result<Slab> {
        for mask in self.masks.iter().filter(|_| self.is_numeric()) {
            let mut items = packed.as_bytes().chunks(mask.as_bytes().len()).enumerate();
            if let Some((index, _)) = items.find(|it| it.1 == mask.as_bytes() && !is_missing(it.0))
            {
                let error = values.misfit("the value", index, &self.stored);
                return Err(error.advise("it would read as missing; give NaN if it is"));
            }
        }
        Ok(packed)
    }

    /// The times in `values`: since 1970 in this variable's calendar, or durations if it has none.
    fn times(&self, values: &Slab) -> Result<Vec<Option<Nanos>>> {
        match (values.data_type(), self.calendar()) {
            (DataType::TimeDelta(_), _) if !matches!(self.stored, DataType::DateTime(_)) => {
                nanos_in(values)
            }
            (DataType::DateTime(_), Some(calendar)) => {
                let dates = Date::all_in(values, None)?.into_iter();
                dates.map(|date| date.map(|date| date.in_calendar(calendar)).transpose()).collect()
            }
            (DataType::String | DataType::FixedString(_), Some(calendar)) => {
                let time = |text: &str| match text {
                    "NaT" => Ok(None),
                    _ => Date::parse(text, calendar)?.in_calendar(calendar).map(Some),
                };
                values.strings()?.iter().map(|text| time(text)).collect()
            }
            (other, Some(_)) => Err(Error::mismatch(format_args!("it holds dates, not {other}"))
                .advise("give datetime64 values, or text such as 2024-01-31T12:00")),
            (other, None) => Err(Error::mismatch(format_args!("it holds durations, not {other}"))
                .advise("give timedelta64 values")),
        }
    }

    fn time_misfit(&self, values: &Slab, index: usize, time: Nanos, why: impl Display) -> Error {
        let what = match self.calendar().and_then(|calendar| Date::new(calendar, time).ok()) {
            Some(date) => format!("the date {date}"),
            None => format!("the duration of {} s", time as f64 / 1e9),
        };
        values.misfit(what, index, &self.stored).advise(why)
    }

    /// Counts whole steps of `step` from `epoch`.
    fn whole_counts(&self, values: &Slab, epoch: Nanos, step: Nanos) -> Result<Vec<Option<i64>>> {
        let count = |index, time: Nanos| {
            let count = i64::try_from((time - epoch) / step).ok();
            count.filter(|&count| epoch + Nanos::from(count) * step == time).ok_or_else(|| {
                let why =
                    format!("it is stored as a whole number of steps of {} s", step as f64 / 1e9);
                self.time_misfit(values, index, time, why)
            })
        };
        let times = self.times(values)?.into_iter().enumerate();
        times.map(|(index, time)| time.map(|time| count(index, time)).transpose()).collect()
    }

    /// For an array that is itself of a type of time.
    fn count_steps(&self, values: &Slab) -> Result<Slab> {
        match &self.stored {
            DataType::DateTime(step) | DataType::TimeDelta(step)
                if *values.data_type() != self.stored
                    && let Some(step) = step_nanos(*step) =>
            {
                let counts = self.whole_counts(values, 0, step)?;
                Slab::from_times(self.stored.clone(), values.shape(), counts)
            }
            stored => values.cast(stored.clone()),
        }
    }

    fn pack_times(&self, values: &Slab, clock: &Clock) -> Result<Slab> {
        if is_integer(&self.packed) && !self.is_scaled() {
            let counts = self.whole_counts(values, clock.epoch, clock.unit)?;
            let is_missing: Vec<bool> = counts.iter().map(Option::is_none).collect();
            let counts = counts.into_iter().map(Option::unwrap_or_default).collect();
            let packed = Slab::from_vec(values.shape(), counts)?.cast(self.packed.clone());
            let packed = packed.map_err(|error| error.context("counted in its `units`"))?;
            return self.mark_missing(values, packed, &is_missing);
        }
        let times = self.times(values)?;
        let count = |time: Nanos| {
            let since = time - clock.epoch;
            // One division of two exact numbers rounds once, so equal times get equal labels.
            let divides = |step: &Nanos| since % step == 0 && clock.unit % step == 0;
            let step = [1_000_000_000, 1_000_000, 1000].into_iter().find(divides).unwrap_or(1);
            (since / step) as f64 / (clock.unit / step) as f64
        };
        let packed =
            self.pack(values, times.iter().map(|it| it.map_or(f64::NAN, count)).collect())?;
        let read_back = nanos_in(&self.decode(reinterpret(packed.clone(), &self.stored)?)?)?;
        for (index, pair) in times.into_iter().zip(read_back).enumerate() {
            if let (Some(time), Some(back)) = pair
                && (time - back).abs() > MAX_TIME_ERROR
            {
                let why = format!("it would move by {} s", (back - time) as f64 / 1e9);
                return Err(self.time_misfit(values, index, time, why));
            }
        }
        Ok(packed)
    }
}
