//! Real numbers in their stored form, to and from the wide types that the filters compute in.
//!
//! One operation in `f64`, rounded to a narrower float, equals that operation in the narrower float.

use std::fmt;

use half::f16;

use crate::dtype::{DataType, Descr, Swap, f16_from_f64};
use crate::error::Error;

/// How many numbers a filter converts at a time. They stay in the first-level cache.
pub(super) const BATCH: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Number {
    pub class: Class,
    pub size: usize,
    pub big_endian: bool,
}

/// Evaluates `$body` with `$int` as the Rust type of an integer or a boolean.
macro_rules! with_int {
    ($number:expr, $int:ident => $body:expr) => {
        with_int!($number, $int, $body, (true, 1) => i8, (true, 2) => i16, (true, 4) => i32,
            (true, _) => i64, (_, 1) => u8, (_, 2) => u16, (_, 4) => u32, _ => u64)
    };
    ($number:expr, $int:ident, $body:expr, $($case:pat => $type:ty),*) => {
        match ($number.class == Class::Signed, $number.size) {
            $($case => { type $int = $type; $body })*
        }
    };
}

impl Number {
    pub(super) fn new(descr: &Descr) -> Option<Number> {
        use DataType::*;
        let class = match descr.data_type {
            Bool => Class::Bool,
            Int8 | Int16 | Int32 | Int64 => Class::Signed,
            UInt8 | UInt16 | UInt32 | UInt64 => Class::Unsigned,
            Float16 | Float32 | Float64 => Class::Float,
            _ => return None,
        };
        let big_endian = !matches!(descr.swap(), Swap::None);
        Some(Number { class, size: descr.data_type.item_size()?, big_endian })
    }

    pub(super) fn float(size: usize) -> Number {
        Number { class: Class::Float, size, big_endian: false }
    }

    pub(super) fn is_float(self) -> bool {
        self.class == Class::Float
    }

    /// The float type in which NumPy computes with this type and a Python float.
    pub(super) fn precision(self) -> Number {
        Number::float(if self.is_float() { self.size } else { 8 })
    }

    /// `value` as a float of this size holds it.
    #[inline]
    pub(super) fn round(self, value: f64) -> f64 {
        match self.size {
            2 => f16_from_f64(value).to_f64(),
            4 => f64::from(value as f32),
            _ => value,
        }
    }

    /// The least value of an integer type, and the greatest plus one.
    fn bounds(self) -> (i128, i128) {
        let bits = 8 * self.size;
        match self.class {
            Class::Bool => (0, 2),
            Class::Signed => (-(1 << (bits - 1)), 1 << (bits - 1)),
            _ => (0, 1 << bits),
        }
    }

    /// The place of the first value outside this integer type's range.
    pub(super) fn find_unfit_int(self, values: &[i128]) -> Option<usize> {
        let (low, end) = self.bounds();
        values.iter().position(|value| !(low..end).contains(value))
    }

    /// The place of the first value that a cast would wrap, or make infinite, or take from NaN.
    pub(super) fn find_unfit(self, values: &[f64]) -> Option<usize> {
        if self.is_float() {
            return find(values, |value| value.is_finite() & self.round(value).is_infinite());
        }
        // A cast drops the fraction. `low - 1` may round to `low`, which fits.
        let (low, end) = self.bounds();
        let (below, low, end) = ((low - 1) as f64, low as f64, end as f64);
        find(values, |value| !(((value > below) | (value == low)) & (value < end)))
    }

    /// `value` reduced to this integer type's range, as a cast reduces it.
    pub(super) fn wrap(self, value: i128) -> i128 {
        with_int!(self, Int => i128::from(value as Int))
    }

    pub(super) fn load_floats(self, src: &[u8], values: &mut [f64]) {
        match (self.class, self.size) {
            (Class::Float, 2) => self.load(src, values, |bytes| f16::from_le_bytes(bytes).to_f64()),
            (Class::Float, 4) => self.load(src, values, |bytes| f32::from_le_bytes(bytes).into()),
            (Class::Float, _) => self.load(src, values, f64::from_le_bytes),
            _ => with_int!(self, Int => self.load(src, values, |it| Int::from_le_bytes(it) as f64)),
        }
    }

    /// Rounds to a float, or drops the fraction for an integer. The values must fit.
    pub(super) fn store_floats(self, values: &[f64], dst: &mut [u8]) {
        match (self.class, self.size) {
            (Class::Float, 2) => self.store(values, dst, |value| f16_from_f64(value).to_le_bytes()),
            (Class::Float, 4) => self.store(values, dst, |value| (value as f32).to_le_bytes()),
            (Class::Float, _) => self.store(values, dst, f64::to_le_bytes),
            (Class::Bool, _) => self.store(values, dst, |value| [u8::from(value != 0.0)]),
            _ => with_int!(self, Int => self.store(values, dst, |it| (it as Int).to_le_bytes())),
        }
    }

    /// Loads integers, or the bit patterns of floats.
    pub(super) fn load_ints(self, src: &[u8], values: &mut [i128]) {
        with_int!(self, Int => self.load(src, values, |bytes| Int::from_le_bytes(bytes).into()));
    }

    /// Stores the low bits of each value.
    pub(super) fn store_ints(self, values: &[i128], dst: &mut [u8]) {
        with_int!(self, Int => self.store(values, dst, |value| (value as Int).to_le_bytes()));
    }

    /// The number at `index` in `src`, for a message.
    pub(super) fn show(self, src: &[u8], index: usize) -> String {
        let (src, mut float, mut int) = (&src[index * self.size..], [0.0], [0]);
        self.load_floats(src, &mut float);
        self.load_ints(src, &mut int);
        match (self.class, self.size) {
            (Class::Float, 8) => format!("{:?}", float[0]),
            (Class::Float, _) => format!("{:?}", float[0] as f32),
            _ => int[0].to_string(),
        }
    }

    fn load<T, const N: usize>(self, src: &[u8], values: &mut [T], read: impl Fn([u8; N]) -> T) {
        let pairs = values.iter_mut().zip(src.as_chunks::<N>().0);
        if self.big_endian {
            pairs.for_each(|(value, bytes)| *value = read(reversed(*bytes)));
        } else {
            pairs.for_each(|(value, bytes)| *value = read(*bytes));
        }
    }

    fn store<T: Copy, const N: usize>(
        self,
        values: &[T],
        dst: &mut [u8],
        write: impl Fn(T) -> [u8; N],
    ) {
        let pairs = values.iter().zip(dst.as_chunks_mut::<N>().0);
        if self.big_endian {
            pairs.for_each(|(value, bytes)| *bytes = reversed(write(*value)));
        } else {
            pairs.for_each(|(value, bytes)| *bytes = write(*value));
        }
    }
}

/// Like `position`, but the usual search, which finds nothing, has no branch and so uses SIMD.
fn find(values: &[f64], test: impl Fn(f64) -> bool) -> Option<usize> {
    let any = values.iter().fold(false, |any, &value| any | test(value));
    if any { values.iter().position(|&value| test(value)) } else { None }
}

fn reversed<const N: usize>(mut bytes: [u8; N]) -> [u8; N] {
    bytes.reverse();
    bytes
}

/// Pairs up batches of `src`, which holds numbers `from`, and of `dst`, which holds numbers `to`.
/// The third member is how many numbers the batch has.
pub(super) fn batches<'a>(
    (from, src): (Number, &'a [u8]),
    (to, dst): (Number, &'a mut [u8]),
) -> impl Iterator<Item = (&'a [u8], &'a mut [u8], usize)> {
    let pairs = src.chunks(BATCH * from.size).zip(dst.chunks_mut(BATCH * to.size));
    pairs.map(move |(src, dst)| (src, dst, src.len() / from.size))
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = 8 * self.size;
        match self.class {
            Class::Bool => f.write_str("bool"),
            Class::Signed => write!(f, "int{bits}"),
            Class::Unsigned => write!(f, "uint{bits}"),
            Class::Float => write!(f, "float{bits}"),
        }
    }
}

/// The index of the first number that a filter cannot convert.
pub(super) type Conversion = std::result::Result<(), usize>;

/// The error for a value that a filter cannot store.
pub(super) fn unstorable(cause: impl fmt::Display) -> Error {
    Error::invalid(cause)
        .advise("the filter must hold every value, and the fill value that pads a chunk too")
}
