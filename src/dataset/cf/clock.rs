//! How a variable counts time: its attributes `units` and `calendar`.

use super::calendar::Calendar;
use super::date::{DAY, HOUR, MINUTE, Nanos, SECOND, period, step_nanos};
use crate::dtype::{DataType, TimeStep, TimeUnit};
use crate::metadata::Attributes;

const MICROSECOND: Nanos = 1000;

/// Each unit's spellings in the singular. xarray itself knows only the first.
const UNITS: [(&[&str], Nanos); 7] = [
    (&["nanosecond", "nanosec", "nsec", "ns"], 1),
    (&["microsecond", "microsec", "usec", "us"], MICROSECOND),
    (&["millisecond", "millisec", "msec", "ms"], 1_000_000),
    (&["second", "sec", "s"], SECOND),
    (&["minute", "min"], MINUTE),
    (&["hour", "hr", "h"], HOUR),
    (&["day", "d"], DAY),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Clock {
    pub unit: Nanos,
    /// What a count of zero stands for.
    pub epoch: Nanos,
    /// Durations have none.
    pub calendar: Option<Calendar>,
    /// The type that xarray gives, or that which stands for its cftime objects.
    pub decoded: DataType,
    /// xarray leaves these units to cftime, which rounds a fraction in another way.
    by_cftime: bool,
}

/// Dates that `datetime64[ns]` cannot hold are counted from 1970 in their own calendar.
pub(super) fn since_1970() -> DataType {
    DataType::TimeDelta(TimeUnit::Microsecond.into())
}

/// A unit's length, and whether that is its full name.
fn unit_named(name: &str) -> Option<(Nanos, bool)> {
    UNITS.iter().find_map(|(names, len)| {
        let is_meant = |known: &&str| *known == name || Some(*known) == name.strip_suffix('s');
        Some((*len, names.iter().position(is_meant)? == 0))
    })
}

/// Reads a number with a unit, such as `6h` or `1.5 days`.
pub(crate) fn duration(text: &str) -> Option<Nanos> {
    let text = text.trim().to_ascii_lowercase();
    let (count, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let (count, (unit, _)) = (count.trim(), unit_named(unit)?);
    let whole = count.parse::<i64>().ok().map(|count| Nanos::from(count) * unit);
    let fraction = || count.parse::<f64>().ok().filter(|count| count.abs() < 1e19);
    whole.or_else(|| Some((fraction()? * unit as f64).round() as Nanos))
}

impl Clock {
    /// `None` leaves the values as numbers. That is so for months and years of varying length too.
    pub fn of(attributes: &Attributes) -> Option<Clock> {
        let units = attributes["units"].as_str()?.to_ascii_lowercase();
        let Some((unit, epoch)) = units.split_once(" since ") else {
            return Clock::of_durations(&units, attributes["dtype"].as_str()?);
        };
        let calendar = Calendar::named(attributes["calendar"].as_str().unwrap_or("standard"))?;
        let (unit, is_full_name) = match (unit.trim(), calendar) {
            ("week" | "weeks", _) => (7 * DAY, false),
            ("month" | "months", Calendar::Day360) => (30 * DAY, false),
            ("common_year" | "common_years", Calendar::NoLeap) => (365 * DAY, false),
            (name, _) => unit_named(name)?,
        };
        let epoch = period(&epoch.replace("gmt", "utc"), calendar).ok()?.start;
        let decoded = match calendar.is_gregorian() {
            true => DataType::DateTime(TimeUnit::Nanosecond.into()),
            false => since_1970(),
        };
        let by_cftime = !(calendar.is_gregorian() && is_full_name && i64::try_from(epoch).is_ok());
        Some(Clock { unit, epoch, calendar: Some(calendar), decoded, by_cftime })
    }

    fn of_durations(units: &str, dtype: &str) -> Option<Clock> {
        let (unit, _) = unit_named(units).filter(|&(_, is_full_name)| is_full_name)?;
        let step: TimeStep = dtype.strip_prefix("timedelta64[")?.strip_suffix(']')?.parse().ok()?;
        // xarray has nothing coarser than seconds, and keeps a unit that is finer than the step.
        let unit_of_result = match step_nanos(step).unwrap_or(1).min(unit) {
            SECOND.. => TimeUnit::Second,
            1_000_000.. => TimeUnit::Millisecond,
            MICROSECOND.. => TimeUnit::Microsecond,
            _ => TimeUnit::Nanosecond,
        };
        let decoded = DataType::TimeDelta(unit_of_result.into());
        Some(Clock { unit, epoch: 0, calendar: None, decoded, by_cftime: false })
    }

    pub fn at_whole(&self, count: i128) -> Nanos {
        self.epoch + count * self.unit
    }

    /// The time at a count that is not NaN, to be kept in steps of `step`.
    pub fn at(&self, count: f64, step: Nanos) -> Nanos {
        // Any count past this is out of range, and no product with it overflows.
        let count = count.clamp(-1e20, 1e20);
        let is_date = self.calendar.is_some();
        if self.unit < MICROSECOND || !(self.by_cftime || (is_date && step > 1)) {
            return self.epoch + (count * self.unit as f64) as Nanos;
        }
        let unit = self.unit / MICROSECOND;
        let (whole, fraction) =
            (count.floor() as i128 * unit, (count - count.floor()) * unit as f64);
        // cftime rounds toward a whole second that is a microsecond away.
        let fraction = match (whole + fraction.round_ties_even() as i128).rem_euclid(1_000_000) {
            1 if self.unit >= SECOND => fraction.floor(),
            999_999 if self.unit >= SECOND => fraction.ceil(),
            _ => fraction.round_ties_even(),
        };
        self.epoch + (whole + fraction as i128) * MICROSECOND
    }
}
