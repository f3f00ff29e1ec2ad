//! CF's calendars, and the count of days in each.

use std::fmt::{self, Display};

/// One of the calendars of the CF conventions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Calendar {
    /// `standard` or `gregorian`: Julian until 4 October 1582, and Gregorian from the 15th.
    Standard,
    /// `proleptic_gregorian`, the calendar of NumPy and ISO 8601.
    ProlepticGregorian,
    /// `julian`: every fourth year is a leap year.
    Julian,
    /// `noleap` or `365_day`.
    NoLeap,
    /// `all_leap` or `366_day`.
    AllLeap,
    /// `360_day`: every month has 30 days.
    Day360,
}

use Calendar::*;

/// The first name of a calendar is the one that is written.
const NAMES: [(&str, Calendar); 10] = [
    ("standard", Standard),
    ("gregorian", Standard),
    ("proleptic_gregorian", ProlepticGregorian),
    ("tai", ProlepticGregorian),
    ("julian", Julian),
    ("noleap", NoLeap),
    ("365_day", NoLeap),
    ("all_leap", AllLeap),
    ("366_day", AllLeap),
    ("360_day", Day360),
];

/// A year, a month and a day. The year before 1 is 0 in every calendar.
pub(super) type YearMonthDay = (i64, u8, u8);

const FIRST_GREGORIAN: YearMonthDay = (1582, 10, 15);
/// How many days after the Gregorian 1970 the Julian 1970 began.
const JULIAN_LAG: i64 = 13;

impl Calendar {
    pub(super) fn named(name: &str) -> Option<Calendar> {
        let found = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        found.map(|&(_, calendar)| calendar)
    }

    /// Whether it counts days as `datetime64` does.
    pub(crate) fn is_gregorian(self) -> bool {
        matches!(self, Standard | ProlepticGregorian)
    }

    /// Historians go from 1 BC to AD 1, and so does cftime in these calendars.
    pub(super) fn skips_year_zero(self) -> bool {
        matches!(self, Standard | Julian)
    }

    /// The days since its 1970-01-01, if it has that date.
    pub(super) fn days(self, date: YearMonthDay) -> Option<i64> {
        let (year, month, day) = date;
        let days = match self {
            _ if !(1..=12).contains(&month) => return None,
            Standard if date >= FIRST_GREGORIAN => ProlepticGregorian.days(date)?,
            Standard => Julian.days(date)? + JULIAN_LAG,
            _ => {
                let before: i64 = (1..month).map(|month| self.month_len(year, month)).sum();
                self.year_start(year) + before + i64::from(day) - 1
            }
        };
        (self.date(days) == date).then_some(days)
    }

    /// The date so many days after its 1970-01-01.
    pub(super) fn date(self, days: i64) -> YearMonthDay {
        if self == Standard {
            let gregorian = ProlepticGregorian.date(days);
            let is_julian = gregorian < FIRST_GREGORIAN;
            return if is_julian { Julian.date(days - JULIAN_LAG) } else { gregorian };
        }
        // A guess by the mean year is off by one at most.
        let guess = 1970 + (days * 400).div_euclid(self.year_start(2370));
        let year = guess - i64::from(self.year_start(guess) > days)
            + i64::from(self.year_start(guess + 1) <= days);
        let (mut month, mut rest) = (1, days - self.year_start(year));
        while rest >= self.month_len(year, month) {
            (month, rest) = (month + 1, rest - self.month_len(year, month));
        }
        (year, month, rest as u8 + 1)
    }

    fn year_start(self, year: i64) -> i64 {
        let since_year_one = |year: i64| {
            let (past, every) = (year - 1, |years| (year - 1).div_euclid(years));
            match self {
                Standard | ProlepticGregorian => 365 * past + every(4) - every(100) + every(400),
                Julian => 365 * past + every(4),
                NoLeap => 365 * past,
                AllLeap => 366 * past,
                Day360 => 360 * past,
            }
        };
        since_year_one(year) - since_year_one(1970)
    }

    fn month_len(self, year: i64, month: u8) -> i64 {
        match month {
            _ if self == Day360 => 30,
            2 => self.year_start(year + 1) - self.year_start(year) - 365 + 28,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }
}

/// Its name in the attribute `calendar`.
impl Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES.iter().find(|(_, calendar)| calendar == self).ok_or(fmt::Error)?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_and_dates_are_inverses() {
        for (_, calendar) in NAMES {
            for days in (-1_500_000..400_000).step_by(367).chain(-141_500..-141_400) {
                assert_eq!(calendar.days(calendar.date(days)), Some(days), "{calendar}");
                assert!(calendar.date(days) < calendar.date(days + 1), "{calendar} {days}");
            }
        }
    }

    #[test]
    fn each_calendar_has_its_own_days() {
        assert_eq!(Standard.days((2024, 1, 1)), Some(19_723));
        assert_eq!(Standard.date(-141_428), (1582, 10, 4));
        assert_eq!(Standard.date(-141_427), (1582, 10, 15));
        let having = |date| NAMES.iter().filter(move |it| it.1.days(date).is_some()).map(|it| it.0);
        assert!(having((1900, 2, 29)).eq(["julian", "all_leap", "366_day", "360_day"]));
        assert!(having((2024, 2, 30)).eq(["360_day"]));
        assert_eq!(Standard.days((1582, 10, 10)), None);
        assert_eq!(Day360.days((2024, 1, 31)), None);
        assert_eq!(NoLeap.days((2024, 1, 0)), None);
    }
}
