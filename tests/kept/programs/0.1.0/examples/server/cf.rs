//! The part of the CF conventions that xarray writes: packed values, missing values and times.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use hyperslab::{Array, Attribute, Axis, DataType, Error, ErrorKind, Result, Slab};
use serde_json::Value;

use crate::invalid;

/// Stored values as doubles: NaN where one is missing, else `value * scale_factor + add_offset`.
pub fn decode(array: &Array, stored: &Slab) -> Result<Slab> {
    let attributes = array.attributes();
    let number = |name| attributes.get(name).and_then(Attribute::as_f64);
    let (scale, offset) =
        (number("scale_factor").unwrap_or(1.), number("add_offset").unwrap_or(0.));

    let mut missing: Vec<f64> = ["_FillValue", "missing_value"]
        .into_iter()
        .filter_map(|name| attributes.get(name))
        .flat_map(|value| value.as_array().unwrap_or(std::slice::from_ref(value)))
        .filter_map(|value| Some(as_stored(value.as_f64()?, stored.data_type())))
        .collect();
    // xarray keeps `_FillValue` as the array's fill value.
    if let Some(fill) = array.fill_value() {
        missing.extend(fill.cast(DataType::Float64)?.as_slice::<f64>()?);
    }

    let mut values = stored.cast(DataType::Float64)?;
    for value in values.as_mut_slice::<f64>()? {
        *value = if missing.contains(value) { f64::NAN } else { *value * scale + offset };
    }
    Ok(values)
}

/// Rounds a number as storing it would, so that 0.1 equals a single-precision 0.1.
fn as_stored(number: f64, data_type: &DataType) -> f64 {
    if *data_type == DataType::Float32 { f64::from(number as f32) } else { number }
}

/// The labels along one dimension.
pub struct Coordinate {
    name: String,
    data_type: DataType,
    values: Vec<f64>,
    clock: Option<Clock>,
}

impl Coordinate {
    pub async fn read(array: &Array) -> Result<Coordinate> {
        if array.shape().len() != 1 {
            return Err(unsupported(format!("the coordinate {} is no list", array.path())));
        }
        Ok(Coordinate {
            name: array.path().to_owned(),
            data_type: array.data_type(),
            clock: Clock::of(array)?,
            values: decode(array, &array.read(..).await?)?.to_vec()?,
        })
    }

    /// What `wanted` selects, and the labels there.
    ///
    /// `A..B` is every label between the two, which count too, and a date with no time is that whole
    /// day. Any other value picks the nearest label, and drops the axis.
    pub fn select(&self, wanted: &str) -> Result<(Axis, Value)> {
        let (first, last) = wanted.split_once("..").unwrap_or((wanted, wanted));
        let ((first, first_end), (last, last_end)) = (self.span(first)?, self.span(last)?);
        if !wanted.contains("..") && first == first_end {
            let index = self.nearest(first).ok_or_else(|| self.outside(wanted))?;
            return Ok((index.into(), self.label(index)));
        }
        let range = first.min(last)..=first_end.max(last_end);
        let indices: Vec<usize> =
            (0..self.values.len()).filter(|&index| range.contains(&self.values[index])).collect();
        let labels = indices.iter().map(|&index| self.label(index)).collect();
        match indices[..] {
            [] => Err(self.outside(wanted)),
            [start, .., end] if end - start < indices.len() => Ok(((start..=end).into(), labels)),
            _ => Ok((indices.into(), labels)),
        }
    }

    /// The least and the greatest value that a label means. They differ for a whole day.
    fn span(&self, text: &str) -> Result<(f64, f64)> {
        let bad = |kind| invalid(format!("{} takes {kind}, not {text:?}", self.name));
        let Some(clock) = &self.clock else {
            let number = text.parse().ok().filter(|number: &f64| number.is_finite());
            let number = as_stored(number.ok_or_else(|| bad("a number"))?, &self.data_type);
            return Ok((number, number));
        };
        let time = parse_time(text).ok_or_else(|| bad("a date such as 2024-01-31T12:00"))?;
        let start = clock.count(time - clock.epoch);
        if text.parse::<NaiveDate>().is_err() {
            return Ok((start, start));
        }
        Ok((start, clock.count(time - clock.epoch + TimeDelta::days(1)).next_down()))
    }

    /// `None` if the value lies more than half a step beyond the ends. A tie goes to the greater
    /// label, as in xarray.
    fn nearest(&self, wanted: f64) -> Option<usize> {
        let values = || self.values.iter().copied();
        let (least, greatest) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        let margin = (greatest - least) / (self.values.len() - 1).max(1) as f64 / 2.;
        let labels = values().enumerate().filter(|(_, value)| !value.is_nan());
        let closest = labels.min_by(|(_, a), (_, b)| {
            (a - wanted).abs().total_cmp(&(b - wanted).abs()).then(b.total_cmp(a))
        });
        (least - margin..=greatest + margin).contains(&wanted).then_some(closest?.0)
    }

    fn label(&self, index: usize) -> Value {
        match &self.clock {
            Some(clock) => clock.time(self.values[index]).map(|time| format!("{time:?}")).into(),
            None => self.values[index].into(),
        }
    }

    fn outside(&self, wanted: &str) -> Error {
        Error::new(ErrorKind::InvalidSelection, format!("{} has nothing at {wanted}", self.name))
    }
}

/// Units such as `hours since 1900-01-01`.
struct Clock {
    epoch: NaiveDateTime,
    steps_per_day: f64,
}

impl Clock {
    fn of(array: &Array) -> Result<Option<Clock>> {
        let attributes = array.attributes();
        let text = |name| attributes.get(name).and_then(Attribute::as_str);
        let Some((unit, epoch)) = text("units").and_then(|units| units.split_once(" since "))
        else {
            return Ok(None);
        };
        let steps_per_day = match unit.to_lowercase().trim_end_matches('s') {
            "day" => 1.,
            "hour" => 24.,
            "minute" => 1440.,
            "second" => 86_400.,
            "millisecond" => 86_400e3,
            "microsecond" => 86_400e6,
            "nanosecond" => 86_400e9,
            _ => return Err(unsupported(format!("the time unit {unit:?} is not supported"))),
        };
        let epoch = parse_time(epoch)
            .ok_or_else(|| unsupported(format!("the epoch {epoch:?} is not supported")))?;
        // The standard calendar is Julian before this day.
        let is_gregorian = Some(epoch.date()) >= NaiveDate::from_ymd_opt(1582, 10, 15);
        match text("calendar").unwrap_or("standard") {
            "proleptic_gregorian" => {}
            "standard" | "gregorian" if is_gregorian => {}
            other => {
                return Err(unsupported(format!(
                    "the {other} calendar since {epoch} is not supported"
                )));
            }
        }
        Ok(Some(Clock { epoch, steps_per_day }))
    }

    fn count(&self, since_epoch: TimeDelta) -> f64 {
        // Of these two factors one is 1 and the other whole, so a whole count comes out exactly.
        let (up, down) = ((self.steps_per_day / 86_400.).max(1.), self.seconds().max(1.));
        since_epoch.as_seconds_f64() * up / down
    }

    fn seconds(&self) -> f64 {
        86_400. / self.steps_per_day
    }

    fn time(&self, count: f64) -> Option<NaiveDateTime> {
        let microseconds = (count * self.seconds() * 1e6).round() as i64;
        self.epoch.checked_add_signed(TimeDelta::microseconds(microseconds))
    }
}

/// A date in UTC, with or without a time.
fn parse_time(text: &str) -> Option<NaiveDateTime> {
    let text = text.trim_end_matches('Z').trim_end_matches("+00:00").trim_end_matches(" UTC");
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "00:00"));
    Some(date.parse::<NaiveDate>().ok()?.and_time(time.parse::<NaiveTime>().ok()?))
}

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}
