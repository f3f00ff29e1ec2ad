//! Datetimes in ISO 8601, as precise as their unit.

use std::fmt::{self, Formatter};

use chrono::{Datelike, NaiveDate};
use hyperslab::{TimeStep, TimeUnit};

/// The calendar repeats after 400 years, which have this many days.
const CYCLE: i128 = 146_097;

/// Writes the moment that is `count` steps from the start of 1970.
pub fn write(f: &mut Formatter<'_>, count: i64, step: TimeStep) -> fmt::Result {
    let units = i128::from(count) * i128::from(step.multiple());
    let digits = match step.unit() {
        TimeUnit::Year => return write!(f, "{:04}", 1970 + units),
        TimeUnit::Month => {
            return write!(f, "{:04}-{:02}", 1970 + units.div_euclid(12), units.rem_euclid(12) + 1);
        }
        TimeUnit::Week => return date(f, units * 7),
        TimeUnit::Day => return date(f, units),
        TimeUnit::Hour => return hour(f, units),
        TimeUnit::Minute => return minute(f, units),
        TimeUnit::Second => return second(f, units),
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
        TimeUnit::Picosecond => 12,
        TimeUnit::Femtosecond => 15,
        TimeUnit::Attosecond => 18,
        _ => return write!(f, "{units}"),
    };
    let per_second = 10_i128.pow(digits);
    second(f, units.div_euclid(per_second))?;
    write!(f, ".{:01$}", units.rem_euclid(per_second), digits as usize)
}

fn second(f: &mut Formatter<'_>, seconds: i128) -> fmt::Result {
    minute(f, seconds.div_euclid(60))?;
    write!(f, ":{:02}", seconds.rem_euclid(60))
}

fn minute(f: &mut Formatter<'_>, minutes: i128) -> fmt::Result {
    hour(f, minutes.div_euclid(60))?;
    write!(f, ":{:02}", minutes.rem_euclid(60))
}

fn hour(f: &mut Formatter<'_>, hours: i128) -> fmt::Result {
    date(f, hours.div_euclid(24))?;
    write!(f, "T{:02}", hours.rem_euclid(24))
}

/// NumPy's dates reach far past chrono's, so chrono gets only the day within its cycle.
fn date(f: &mut Formatter<'_>, days: i128) -> fmt::Result {
    let date = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE) as i32).ok_or(fmt::Error)?;
    let year = i128::from(date.year()) + 400 * days.div_euclid(CYCLE);
    write!(f, "{year:04}-{:02}-{:02}", date.month(), date.day())
}
