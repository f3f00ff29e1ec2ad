//! The units of datetimes and timedeltas.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::error::{Error, Result};

/// One of NumPy's units of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeUnit {
    /// `Y`.
    Year,
    /// `M`.
    Month,
    /// `W`.
    Week,
    /// `D`.
    Day,
    /// `h`.
    Hour,
    /// `m`.
    Minute,
    /// `s`.
    Second,
    /// `ms`.
    Millisecond,
    /// `us`.
    Microsecond,
    /// `ns`.
    Nanosecond,
    /// `ps`.
    Picosecond,
    /// `fs`.
    Femtosecond,
    /// `as`.
    Attosecond,
    /// No unit was given, as in `<m8`.
    Generic,
}

/// The first symbol of a unit is the one that is written.
const SYMBOLS: [(&str, TimeUnit); 15] = [
    ("Y", TimeUnit::Year),
    ("M", TimeUnit::Month),
    ("W", TimeUnit::Week),
    ("D", TimeUnit::Day),
    ("h", TimeUnit::Hour),
    ("m", TimeUnit::Minute),
    ("s", TimeUnit::Second),
    ("ms", TimeUnit::Millisecond),
    ("us", TimeUnit::Microsecond),
    ("μs", TimeUnit::Microsecond),
    ("ns", TimeUnit::Nanosecond),
    ("ps", TimeUnit::Picosecond),
    ("fs", TimeUnit::Femtosecond),
    ("as", TimeUnit::Attosecond),
    ("generic", TimeUnit::Generic),
];

/// What a datetime or timedelta counts: a multiple of a unit, written as `ns` or `10s`.
///
/// ```
/// use hyperslab::{DataType, TimeStep, TimeUnit};
///
/// assert_eq!("10s".parse::<TimeStep>()?, TimeStep::new(10, TimeUnit::Second)?);
/// assert_eq!(DataType::DateTime(TimeUnit::Day.into()).to_string(), "datetime64[D]");
/// # Ok::<(), hyperslab::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeStep {
    multiple: u32,
    unit: TimeUnit,
}

impl TimeStep {
    /// A step of `multiple` units.
    ///
    /// # Errors
    ///
    /// Unless the multiple is from 1 to `i32::MAX`, as in NumPy. A generic unit takes only 1.
    pub fn new(multiple: u32, unit: TimeUnit) -> Result<TimeStep> {
        let max = if unit == TimeUnit::Generic { 1 } else { i32::MAX.cast_unsigned() };
        if !(1..=max).contains(&multiple) {
            return Err(Error::invalid(format_args!(
                "the multiple of this time unit must be from 1 to {max}, not {multiple}"
            )));
        }
        Ok(TimeStep { multiple, unit })
    }

    /// How many units make one step.
    pub fn multiple(self) -> u32 {
        self.multiple
    }

    /// The unit.
    pub fn unit(self) -> TimeUnit {
        self.unit
    }

    /// What follows `M8` or `datetime64`.
    pub(super) fn suffix(self) -> String {
        if self.unit == TimeUnit::Generic { String::new() } else { format!("[{self}]") }
    }

    pub(super) fn from_suffix(suffix: &str) -> Result<TimeStep> {
        match suffix.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(step) => step.parse(),
            None if suffix.is_empty() => Ok(TimeUnit::Generic.into()),
            None => Err(Error::invalid("the time unit belongs in brackets, as in <M8[ns]")),
        }
    }
}

impl From<TimeUnit> for TimeStep {
    fn from(unit: TimeUnit) -> TimeStep {
        TimeStep { multiple: 1, unit }
    }
}

impl Display for TimeStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.multiple != 1 {
            write!(f, "{}", self.multiple)?;
        }
        let symbol = SYMBOLS.iter().find(|(_, unit)| *unit == self.unit).ok_or(fmt::Error)?.0;
        f.write_str(symbol)
    }
}

impl FromStr for TimeStep {
    type Err = Error;

    fn from_str(text: &str) -> Result<TimeStep> {
        let symbol = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let multiple = match &text[..text.len() - symbol.len()] {
            "" => Some(1),
            digits => digits.parse().ok(),
        };
        match (multiple, SYMBOLS.iter().find(|(known, _)| *known == symbol)) {
            (Some(multiple), Some(&(_, unit))) => TimeStep::new(multiple, unit),
            _ => Err(Error::invalid(format_args!(
                "{text:?} is not a time unit; use Y, M, W, D, h, m, s, ms, us, ns, ps, fs or as"
            ))),
        }
    }
}
