//! The CF conventions as xarray applies them: packed values, missing values, times and calendars.

mod calendar;
mod clock;
mod date;
mod decode;
mod encode;
mod encoding;

pub use calendar::Calendar;
pub use date::Date;
pub(crate) use encoding::Encoding;
