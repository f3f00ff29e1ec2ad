//! A date in any calendar, and its text.

use std::fmt::{self, Display};
use std::ops::Range;

use super::calendar::Calendar;
use crate::dtype::{DataType, TimeStep, TimeUnit};
use crate::error::{Error, Result};
use crate::slab::Slab;

/// Nanoseconds: a duration, or the time since 1970-01-01 in some calendar.
pub(crate) type Nanos = i128;

pub(crate) const SECOND: Nanos = 1_000_000_000;
pub(crate) const MINUTE: Nanos = 60 * SECOND;
pub(crate) const HOUR: Nanos = 60 * MINUTE;
pub(crate) const DAY: Nanos = 24 * HOUR;

/// No date lies further from 1970, so that years fit an `i32`.
const MAX_DAYS: i64 = 360 * 2_000_000_000;

/// A date and a time of day in UTC, in one of CF's calendars. It prints as `2024-02-30T06:00:00`.
///
/// ```
/// use hyperslab::{Calendar, Date};
///
/// let date = Date::parse("2024-02-30 06:00", Calendar::Day360)?;
/// assert_eq!((date.month(), date.day(), date.hour()), (2, 30, 6));
/// assert!(Date::parse("2024-02-30", Calendar::Standard).is_err());
/// # Ok::<(), hyperslab::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Date {
    calendar: Calendar,
    since_1970: Nanos,
}

impl Date {
    /// Reads a date as ISO 8601 or CF's `units` spell it. What is left out is the earliest it can be.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless the calendar has such a date.
    pub fn parse(text: &str, calendar: Calendar) -> Result<Date> {
        Date::new(calendar, period(text, calendar)?.start)
    }

    /// Its calendar.
    pub fn calendar(self) -> Calendar {
        self.calendar
    }

    /// The year. The one before 1 is -1 in the standard and the Julian calendar, and 0 in the others.
    pub fn year(self) -> i32 {
        let year = self.calendar.date(self.days()).0;
        (year - i64::from(year < 1 && self.calendar.skips_year_zero())) as i32
    }

    /// The month, from 1.
    pub fn month(self) -> u8 {
        self.calendar.date(self.days()).1
    }

    /// The day of the month, from 1.
    pub fn day(self) -> u8 {
        self.calendar.date(self.days()).2
    }

    /// The hour.
    pub fn hour(self) -> u8 {
        (self.since_1970.rem_euclid(DAY) / HOUR) as u8
    }

    /// The minute.
    pub fn minute(self) -> u8 {
        (self.since_1970.rem_euclid(HOUR) / MINUTE) as u8
    }

    /// The second.
    pub fn second(self) -> u8 {
        (self.since_1970.rem_euclid(MINUTE) / SECOND) as u8
    }

    /// The nanoseconds after the second.
    pub fn nanosecond(self) -> u32 {
        self.since_1970.rem_euclid(SECOND) as u32
    }

    pub(crate) fn new(calendar: Calendar, since_1970: Nanos) -> Result<Date> {
        if (since_1970 / DAY).abs() > MAX_DAYS.into() {
            return Err(Error::invalid("a date lies billions of years away"));
        }
        Ok(Date { calendar, since_1970 })
    }

    /// The same year, month, day and time in another calendar.
    pub(crate) fn in_calendar(self, calendar: Calendar) -> Result<Nanos> {
        let days = calendar.days(self.calendar.date(self.days()));
        let days = days.ok_or_else(|| no_such_date(self, calendar))?;
        Ok(Nanos::from(days) * DAY + self.since_1970.rem_euclid(DAY))
    }

    /// The items of a `datetime64` slab, or of one that counts from 1970 in `calendar`.
    pub(crate) fn all_in(slab: &Slab, calendar: Option<Calendar>) -> Result<Vec<Option<Date>>> {
        let calendar = match (slab.data_type(), calendar) {
            (DataType::TimeDelta(_), Some(calendar)) => calendar,
            (DataType::DateTime(_), Some(calendar)) if calendar.is_gregorian() => calendar,
            (DataType::DateTime(_), _) => Calendar::ProlepticGregorian,
            (other, _) => return Err(Error::mismatch(format_args!("{other} holds no dates"))),
        };
        let date = |time: Option<Nanos>| time.map(|time| Date::new(calendar, time)).transpose();
        nanos_in(slab)?.into_iter().map(date).collect()
    }

    fn days(self) -> i64 {
        self.since_1970.div_euclid(DAY) as i64
    }
}

impl Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (year, (_, month, day)) = (self.year(), self.calendar.date(self.days()));
        let (hour, minute, second) = (self.hour(), self.minute(), self.second());
        let width = if year < 0 { 5 } else { 4 };
        write!(f, "{year:0width$}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")?;
        match self.nanosecond() {
            0 => Ok(()),
            nanos if nanos % 1_000_000 == 0 => write!(f, ".{:03}", nanos / 1_000_000),
            nanos if nanos % 1000 == 0 => write!(f, ".{:06}", nanos / 1000),
            nanos => write!(f, ".{nanos:09}"),
        }
    }
}

impl fmt::Debug for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({})", self.calendar)
    }
}

/// The length of a step, unless it varies or is less than a nanosecond.
pub(crate) fn step_nanos(step: TimeStep) -> Option<Nanos> {
    let unit = match step.unit() {
        TimeUnit::Week => 7 * DAY,
        TimeUnit::Day => DAY,
        TimeUnit::Hour => HOUR,
        TimeUnit::Minute => MINUTE,
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
        _ => return None,
    };
    Some(unit * Nanos::from(step.multiple()))
}

/// The items of a slab of datetimes or timedeltas, whatever its step.
pub(crate) fn nanos_in(slab: &Slab) -> Result<Vec<Option<Nanos>>> {
    let data_type = slab.data_type();
    let convert = |count: i64| {
        let (DataType::DateTime(step) | DataType::TimeDelta(step)) = data_type else { return None };
        let months = match (data_type, step.unit()) {
            (DataType::DateTime(_), TimeUnit::Year) => 12,
            (DataType::DateTime(_), TimeUnit::Month) => 1,
            _ => return step_nanos(*step)?.checked_mul(count.into()),
        };
        let months = i32::try_from(count.checked_mul(months * i64::from(step.multiple()))?).ok()?;
        let first = (1970 + i64::from(months.div_euclid(12)), months.rem_euclid(12) as u8 + 1, 1);
        Some(Nanos::from(Calendar::ProlepticGregorian.days(first)?) * DAY)
    };
    let misfit = |count| {
        Error::unsupported(format_args!("{count} in {data_type} cannot be counted in nanoseconds"))
    };
    let one = |count: i64| convert(count).ok_or_else(|| misfit(count));
    slab.times()?.into_iter().map(|count| count.map(one).transpose()).collect()
}

/// All the time that a text covers: `2024-02` is a month, and `2024-02-03T06` an hour.
pub(crate) fn period(text: &str, calendar: Calendar) -> Result<Range<Nanos>> {
    let malformed = || {
        Error::invalid(format_args!("{text:?} is not a date"))
            .advise("write 2024, 2024-01, 2024-01-31 or 2024-01-31T12:00")
    };
    let (numbers, time) = split_date(text.trim()).ok_or_else(malformed)?;
    let year = match numbers[0] {
        0 if calendar.skips_year_zero() => return Err(no_such_date(text, calendar)),
        year => year + i64::from(year < 0 && calendar.skips_year_zero()),
    };
    let start_of = |year, month: i64, day: i64| {
        let date = u8::try_from(month).ok().zip(u8::try_from(day).ok());
        let days = date.and_then(|(month, day)| calendar.days((year, month, day)));
        days.map(|days| Nanos::from(days) * DAY).ok_or_else(|| no_such_date(text, calendar))
    };
    Ok(match numbers[1..] {
        [] if time.is_empty() => start_of(year, 1, 1)?..start_of(year + 1, 1, 1)?,
        [month] if time.is_empty() => {
            start_of(year, month, 1)?..start_of(year + month / 12, month % 12 + 1, 1)?
        }
        [month, day] => {
            let (since_midnight, len) = time_of_day(time).ok_or_else(malformed)?;
            let start = start_of(year, month, day)? + since_midnight;
            start..start + len
        }
        _ => return Err(malformed()),
    })
}

fn no_such_date(date: impl Display, calendar: Calendar) -> Error {
    Error::invalid(format_args!("the {calendar} calendar has no {date}"))
}

/// Takes the digits at the start of `text`.
fn digits<'a>(text: &mut &'a str) -> &'a str {
    let end = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    let (digits, rest) = text.split_at(end);
    *text = rest;
    digits
}

/// Takes up to three numbers with `separator` between them.
fn fields(text: &mut &str, separator: char) -> Option<Vec<i64>> {
    let mut numbers = vec![digits(text).parse::<i32>().ok()?.into()];
    while let Some(rest) = text.strip_prefix(separator).filter(|_| numbers.len() < 3) {
        *text = rest;
        numbers.push(digits(text).parse::<i32>().ok()?.into());
    }
    Some(numbers)
}

/// The year, perhaps with a month and a day, and the text after them.
fn split_date(text: &str) -> Option<(Vec<i64>, &str)> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let width = digits(&mut { rest }).len();
    let mut numbers = fields(&mut rest, '-')?;
    match numbers[..] {
        [packed] if width == 8 => numbers = vec![packed / 10_000, packed / 100 % 100, packed % 100],
        [_] if width > 5 => return None,
        _ => {}
    }
    numbers[0] *= if text.starts_with('-') { -1 } else { 1 };
    Some((numbers, rest))
}

/// What follows a date, as the time since midnight in UTC and the length of its last field.
fn time_of_day(text: &str) -> Option<(Nanos, Nanos)> {
    let mut rest = text.strip_prefix(['T', 't', '_']).unwrap_or(text).trim_start();
    let (mut time, mut len) = (0, DAY);
    if rest.starts_with(|c: char| c.is_ascii_digit()) {
        (time, len) = clock_reading(&mut rest)?;
        if let Some(fraction) = rest.strip_prefix('.').filter(|_| len == SECOND) {
            rest = fraction;
            for digit in digits(&mut rest).bytes().take(9) {
                len /= 10;
                time += Nanos::from(digit - b'0') * len;
            }
        }
    }
    let rest = rest.trim_start();
    let mut names = ["Z", "z", "UTC", "utc", "GMT"].into_iter();
    let rest = names.find_map(|name| rest.strip_prefix(name)).unwrap_or(rest).trim_start();
    if !rest.is_empty() {
        let mut zone = rest.strip_prefix(['-', '+']).unwrap_or(rest);
        let (ahead, _) = clock_reading(&mut zone).filter(|_| zone.is_empty())?;
        time -= if rest.starts_with('-') { -ahead } else { ahead };
    }
    Some((time, len))
}

/// Takes `6`, `06:30`, `06:30:00`, `0630` or `063000`, and gives the length of its last field too.
fn clock_reading(text: &mut &str) -> Option<(Nanos, Nanos)> {
    let width = digits(&mut { *text }).len();
    let numbers = match fields(text, ':')?[..] {
        [packed] if matches!(width, 3 | 4) => vec![packed / 100, packed % 100],
        [packed] if width == 6 => vec![packed / 10_000, packed / 100 % 100, packed % 100],
        ref numbers => numbers.to_vec(),
    };
    let mut fields = numbers.into_iter().zip([(HOUR, 24), (MINUTE, 60), (SECOND, 60)]);
    fields.try_fold((0, DAY), |(time, _), (number, (unit, limit))| {
        (number < limit).then_some((time + Nanos::from(number) * unit, unit))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_covers_its_last_field() {
        for (text, start, len) in [
            ("2024", "2024-01-01T00:00:00", 366 * DAY),
            ("2023-12", "2023-12-01T00:00:00", 31 * DAY),
            ("1582-10", "1582-10-01T00:00:00", 21 * DAY),
            ("1-1-1 00:00:0.0", "0001-01-01T00:00:00", SECOND / 10),
            ("-1-12-31", "-0001-12-31T00:00:00", DAY),
            ("20240203T0630Z", "2024-02-03T06:30:00", MINUTE),
            ("2024-02-03 6", "2024-02-03T06:00:00", HOUR),
            ("2024-02-03 UTC", "2024-02-03T00:00:00", DAY),
            ("1992-10-8 15:15:42.5 -6:00", "1992-10-08T21:15:42.500", SECOND / 10),
            ("2024-01-01T00:00:00.000000001+0530", "2023-12-31T18:30:00.000000001", 1),
            ("1900-01-01 00:00:00 0:00", "1900-01-01T00:00:00", SECOND),
        ] {
            let period = period(text, Calendar::Standard).unwrap();
            let date = Date::new(Calendar::Standard, period.start).unwrap();
            assert_eq!((&*date.to_string(), period.end - period.start), (start, len), "{text}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        let texts = "|x|2024-|2024-13|2023-02-29|0-1-1|202401|2024-01T06|2024-01-01T24|2024-01-01 é\
            |2024-01-01T06:00 CET|2024-1-257|99999999999-1-1|2147483647-1-1|2024-01-01T06.5";
        for text in texts.split('|') {
            assert!(Date::parse(text, Calendar::Standard).is_err(), "{text}");
        }
    }
}
