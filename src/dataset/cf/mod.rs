//! The CF conventions as xarray applies them: packed values, missing values, times and calendars.

mod calendar;
mod clock;
mod date;
mod decode;
mod encode;
mod encoding;
#[cfg(test)]
mod tests;

pub use calendar::Calendar;
pub(crate) use clock::duration;
pub use date::Date;
pub(crate) use date::{DAY, HOUR, MINUTE, Nanos, SECOND, nanos_in, period};
pub(crate) use decode::BATCH;
pub(crate) use encoding::{Encoding, is_float, is_integer, is_missing};
