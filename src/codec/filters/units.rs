//! Converts counts of time to other units and to text, as NumPy does.

use crate::dtype::{DataType, TimeStep, TimeUnit};

pub(super) const NAT: i64 = i64::MIN;

const SECOND: i128 = 10_i128.pow(18);
const DAY: i128 = 86_400 * SECOND;
/// A twelfth of the mean Gregorian year.
const MONTH: i128 = 2_629_746 * SECOND;

/// A ratio in lowest terms.
#[derive(Clone, Copy)]
struct Ratio(i128, i128);

impl Ratio {
    fn new(above: i128, below: i128) -> Ratio {
        let (mut common, mut rest) = (above, below);
        while rest != 0 {
            (common, rest) = (rest, common % rest);
        }
        Ratio(above / common, below / common)
    }

    fn of(self, count: i128) -> Option<i128> {
        Some(count.checked_mul(self.0)?.div_euclid(self.1))
    }
}

/// Dates in months or years and those in other units meet in days, by the calendar.
#[derive(Clone, Copy)]
pub(super) struct UnitChange {
    before: Ratio,
    by_calendar: fn(i128) -> i128,
    after: Ratio,
}

impl UnitChange {
    /// `None` if a cast leaves the counts as they are.
    pub(super) fn new(from: &DataType, to: &DataType) -> Option<UnitChange> {
        let (from, to, are_dates) = match (from, to) {
            (DataType::DateTime(from), DataType::DateTime(to)) if from != to => (from, to, true),
            (DataType::TimeDelta(from), DataType::TimeDelta(to)) if from != to => (from, to, false),
            _ => return None,
        };
        let (old, new) = (attoseconds(*from)?, attoseconds(*to)?);
        let (left, by_calendar, right): (_, fn(i128) -> i128, _) =
            match (are_dates && by_months(*from), are_dates && by_months(*to)) {
                (true, false) => (MONTH, first_day, DAY),
                (false, true) => (DAY, month_of, MONTH),
                _ => (new, |count| count, new),
            };
        Some(UnitChange {
            before: Ratio::new(old, left),
            by_calendar,
            after: Ratio::new(right, new),
        })
    }

    /// Rounds down. `None` is a count that does not fit.
    pub(super) fn apply(&self, count: i64) -> Option<i64> {
        if count == NAT {
            return Some(NAT);
        }
        let middle = i64::try_from(self.before.of(count.into())?).ok()?;
        let new = self.after.of((self.by_calendar)(middle.into()))?;
        i64::try_from(new).ok().filter(|&new| new != NAT)
    }
}

/// What follows the year at the start of a year, down to attoseconds.
const NEW_YEAR: &str = "-01-01T00:00:00.000000000000000000";

/// ISO 8601, as far as the unit goes.
pub(super) fn spell_date(count: i64, step: TimeStep) -> Option<String> {
    if count == NAT {
        return Some("NaT".to_owned());
    }
    let time = attoseconds(step)?.checked_mul(count.into())?;
    let (day, time) = match by_months(step) {
        true => (first_day(time / MONTH), 0),
        false => (time.div_euclid(DAY), time.rem_euclid(DAY)),
    };
    let (month, seconds, fraction) = (month_of(day), time / SECOND, time % SECOND);
    let date = format!("-{:02}-{:02}", month.rem_euclid(12) + 1, day - first_day(month) + 1);
    let (hours, minutes, seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    let rest = format!("{date}T{hours:02}:{minutes:02}:{seconds:02}.{fraction:018}");
    let len = match step.unit() {
        TimeUnit::Year => 0,
        TimeUnit::Month => 3,
        TimeUnit::Week | TimeUnit::Day => 6,
        TimeUnit::Hour => 9,
        TimeUnit::Minute => 12,
        TimeUnit::Second => 15,
        fraction => NEW_YEAR.len() - attoseconds(fraction.into())?.ilog10() as usize,
    };
    Some(format!("{:04}{}", 1970 + month.div_euclid(12), &rest[..len]))
}

/// Reads what [`spell_date`] gives, and nothing else.
pub(super) fn parse_date(text: &str, step: TimeStep) -> Option<i64> {
    if text == "NaT" {
        return Some(NAT);
    }
    let (year, rest) = text.split_at(text.get(1..)?.find('-').map_or(text.len(), |at| at + 1));
    let rest = [rest, NEW_YEAR.get(rest.len()..)?].concat();
    let field = |at: usize, len: usize| rest.get(at..at + len)?.parse::<i128>().ok();
    let month = (i128::from(year.parse::<i32>().ok()?) - 1970) * 12 + field(1, 2)? - 1;
    let (day, minutes) = (first_day(month) + field(4, 2)? - 1, field(7, 2)? * 60 + field(10, 2)?);
    let time = match by_months(step) {
        true => month * MONTH,
        false => day * DAY + (minutes * 60 + field(13, 2)?) * SECOND + field(16, 18)?,
    };
    let count = i64::try_from(time.div_euclid(attoseconds(step)?)).ok()?;
    (spell_date(count, step)? == text).then_some(count)
}

fn by_months(step: TimeStep) -> bool {
    matches!(step.unit(), TimeUnit::Year | TimeUnit::Month)
}

fn attoseconds(step: TimeStep) -> Option<i128> {
    let unit = match step.unit() {
        TimeUnit::Year => 12 * MONTH,
        TimeUnit::Month => MONTH,
        TimeUnit::Week => 7 * DAY,
        TimeUnit::Day => DAY,
        TimeUnit::Hour => 3600 * SECOND,
        TimeUnit::Minute => 60 * SECOND,
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 10_i128.pow(15),
        TimeUnit::Microsecond => 10_i128.pow(12),
        TimeUnit::Nanosecond => 10_i128.pow(9),
        TimeUnit::Picosecond => 10_i128.pow(6),
        TimeUnit::Femtosecond => 10_i128.pow(3),
        TimeUnit::Attosecond => 1,
        TimeUnit::Generic => return None,
    };
    Some(unit * i128::from(step.multiple()))
}

/// The first day of a month. Both count from 1970.
fn first_day(month: i128) -> i128 {
    // Years that start in March have their leap day last.
    let month = month + 1970 * 12 - 2;
    let (year, month) = (month.div_euclid(12), month.rem_euclid(12));
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    365 * year + leap_days + (153 * month + 2) / 5 - 719_468
}

fn month_of(day: i128) -> i128 {
    // 400 years have this many months and days, so the estimate is off by one at most.
    let near = (day * 4800).div_euclid(146_097);
    near + 1 - i128::from(first_day(near + 1) > day) - i128::from(first_day(near) > day)
}
