//! numcodecs' filters. Each gives the same bytes as numcodecs, and refuses a value that numcodecs
//! would store or return wrongly.

mod arithmetic;
mod bitround;
pub(super) mod checksum;
mod delta;
pub(super) mod json;
mod number;
mod numeric;
pub(super) mod packbits;
mod predictor;
mod retype;
mod text;
mod units;

pub(super) use bitround::BitRound;
pub(super) use numeric::Numeric;
pub(super) use predictor::Predictor;
