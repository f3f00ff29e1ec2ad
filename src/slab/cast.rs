//! Converts a slab to another type, and refuses what would change a value by more than rounding.
//!
//! Numbers pass, a batch at a time, through the widest type of their kind. That keeps the loops
//! tight without one for every pair of types.

use std::fmt::Display;

use super::block::byte_len;
use super::{Filled, Slab};
use crate::dtype::{Complex, DataType, SmallFloat};
use crate::error::{Error, Result};

/// Few enough items to stay in the first-level cache.
const BATCH: usize = 1024;

impl Slab {
    /// The same values as another type. Casting to the slab's own type copies nothing.
    ///
    /// Booleans, integers, floats of 8 bits or more and complex numbers convert to one another,
    /// and floats round to the nearest, ties to even. So do `String` and `FixedString`, and so do
    /// `Bytes`, `FixedBytes` and `Raw`.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) for any other pair of types.
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), with its index, for the first value that
    /// does not fit:
    ///
    /// - a number out of range, which for a boolean is 0 to 1;
    /// - a fraction, NaN or an infinity for a type that has none;
    /// - an imaginary part other than zero for a real type;
    /// - a string that is too long, or that ends in a NUL, which would be taken for padding.
    ///
    /// ```
    /// use hyperslab::{DataType, Slab};
    ///
    /// let slab = Slab::from_vec([3], vec![1.0_f32, 200.0, 3.0])?;
    /// assert_eq!(slab.cast(DataType::UInt8)?.as_slice::<u8>()?, [1, 200, 3]);
    /// let error = slab.cast(DataType::Int8).unwrap_err();
    /// assert_eq!(error.to_string(), "the value 200.0 at index [1] does not fit int8");
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn cast(&self, to: DataType) -> Result<Slab> {
        if *self.data_type() == to {
            return Ok(self.clone());
        }
        match (Kind::of(self.data_type()), Kind::of(&to)) {
            (Some(Kind::Number), Some(Kind::Number)) => self.cast_numbers(to),
            (Some(Kind::Text), Some(Kind::Text)) => self.cast_strings(to),
            (Some(Kind::Bytes), Some(Kind::Bytes)) => self.cast_byte_strings(to),
            _ => Err(self.no_cast(&to)),
        }
    }

    /// Its values, which must be whole, in a type that holds those of every type of integer.
    pub(crate) fn integers(&self) -> Result<Vec<i128>> {
        Ok(match self.as_slice::<u64>() {
            Ok(unsigned) => unsigned.iter().map(|&it| it.into()).collect(),
            _ => {
                self.cast(DataType::Int64)?.as_slice::<i64>()?.iter().map(|&it| it.into()).collect()
            }
        })
    }

    fn cast_numbers(&self, to: DataType) -> Result<Slab> {
        match self.data_type() {
            DataType::Bool | DataType::UInt8 => self.convert(to, |[byte]| i64::from(byte)),
            DataType::UInt16 => self.convert(to, |item| i64::from(u16::from_le_bytes(item))),
            DataType::UInt32 => self.convert(to, |item| i64::from(u32::from_le_bytes(item))),
            DataType::UInt64 => self.convert(to, u64::from_le_bytes),
            DataType::Int8 => self.convert(to, |item| i64::from(i8::from_le_bytes(item))),
            DataType::Int16 => self.convert(to, |item| i64::from(i16::from_le_bytes(item))),
            DataType::Int32 => self.convert(to, |item| i64::from(i32::from_le_bytes(item))),
            DataType::Int64 => self.convert(to, i64::from_le_bytes),
            DataType::Float32 => self.convert(to, |item| f64::from(f32::from_le_bytes(item))),
            DataType::Float64 => self.convert(to, f64::from_le_bytes),
            DataType::Complex64 => self.convert(to, |item: [u8; 8]| {
                let [re, im]: [f32; 2] = bytemuck::cast(item);
                Complex::new(f64::from(re), f64::from(im))
            }),
            DataType::Complex128 => self.convert(to, |item: [u8; 16]| {
                let [re, im]: [f64; 2] = bytemuck::cast(item);
                Complex::new(re, im)
            }),
            from => {
                let float = SmallFloat::of(from).ok_or_else(|| self.no_cast(&to))?;
                match from.item_size() {
                    Some(1) => self.convert(to, |[byte]| float.decode(byte.into())),
                    _ => self.convert(to, |item| float.decode(u16::from_le_bytes(item))),
                }
            }
        }
    }

    fn convert<const N: usize, W: Wide>(
        &self,
        to: DataType,
        widen: impl Fn([u8; N]) -> W,
    ) -> Result<Slab> {
        let size = byte_len(&to, &[])?;
        let mut bytes = Filled::zeroed(byte_len(&to, self.shape())?)?;
        let mut values = Vec::with_capacity(BATCH.min(self.len()));
        let batches = self.as_bytes().as_chunks().0.chunks(BATCH);
        for (batch, (items, out)) in batches.zip(bytes.chunks_mut(BATCH * size)).enumerate() {
            values.clear();
            values.extend(items.iter().copied().map(&widen));
            narrow(&values, &to, out).map_err(|index| {
                let value = format_args!("the value {}", values[index].show());
                self.misfit(value, batch * BATCH + index, &to)
            })?;
        }
        Slab::from_filled(to, self.shape().to_vec(), bytes)
    }

    fn no_cast(&self, to: &DataType) -> Error {
        Error::mismatch(format_args!("cannot cast {} to {to}", self.data_type()))
    }

    /// The error for the item that is number `position` in C order.
    pub(crate) fn misfit(&self, what: impl Display, position: usize, to: &DataType) -> Error {
        let index = self.index_of(position);
        Error::invalid(format_args!("{what} at index {index:?} does not fit {to}"))
    }

    /// The index of the item that is number `position` in C order.
    pub(crate) fn index_of(&self, position: usize) -> Vec<u64> {
        let mut index = self.shape().to_vec();
        let mut rest = position as u64;
        for axis in index.iter_mut().rev() {
            (rest, *axis) = (rest / *axis, rest % *axis);
        }
        index
    }
}

/// Types of one kind convert to one another.
enum Kind {
    Number,
    Text,
    Bytes,
}

impl Kind {
    fn of(data_type: &DataType) -> Option<Kind> {
        match data_type {
            DataType::String | DataType::FixedString(_) => Some(Kind::Text),
            DataType::Bytes | DataType::FixedBytes(_) | DataType::Raw(_) => Some(Kind::Bytes),
            DataType::DateTime(_) | DataType::TimeDelta(_) | DataType::Record(_) => None,
            other => other.item_size().map(|_| Kind::Number),
        }
    }
}

/// Writes `values` as numbers of type `to`, or gives the index of the first that does not fit.
fn narrow<W: Wide>(values: &[W], to: &DataType, out: &mut [u8]) -> Result<(), usize> {
    macro_rules! integers {
        ($integer:ty) => {
            write(values, out, |value| Some(value.integer::<$integer>()?.to_le_bytes()))
        };
    }
    match to {
        DataType::Bool => {
            write(values, out, |value| value.integer().filter(|&n| n < 2).map(|n| [n]))
        }
        DataType::Int8 => integers!(i8),
        DataType::Int16 => integers!(i16),
        DataType::Int32 => integers!(i32),
        DataType::Int64 => integers!(i64),
        DataType::UInt8 => integers!(u8),
        DataType::UInt16 => integers!(u16),
        DataType::UInt32 => integers!(u32),
        DataType::UInt64 => integers!(u64),
        DataType::Float32 => write(values, out, |value| Some(real(value.single()?)?.to_le_bytes())),
        DataType::Float64 => write(values, out, |value| Some(real(value.double())?.to_le_bytes())),
        DataType::Complex64 => {
            write::<8, W>(values, out, |value| value.single().map(bytemuck::cast))
        }
        DataType::Complex128 => {
            write::<16, W>(values, out, |value| Some(bytemuck::cast(value.double())))
        }
        _ => {
            let float = SmallFloat::of(to);
            let encode = |value: W| float?.encode_in_range(value.sticky()?);
            match to.item_size() {
                Some(1) => write(values, out, |value| Some([encode(value)? as u8])),
                _ => write(values, out, |value| Some(encode(value)?.to_le_bytes())),
            }
        }
    }
}

fn write<const N: usize, W: Wide>(
    values: &[W],
    out: &mut [u8],
    encode: impl Fn(W) -> Option<[u8; N]>,
) -> Result<(), usize> {
    for (index, (&value, item)) in values.iter().zip(out.as_chunks_mut().0).enumerate() {
        *item = encode(value).ok_or(index)?;
    }
    Ok(())
}

fn real<T: Default + PartialEq>([re, im]: [T; 2]) -> Option<T> {
    (im == T::default()).then_some(re)
}

/// The widest number of a kind. Each conversion rounds at most once; `None` is a misfit.
trait Wide: Copy {
    fn integer<T: TryFrom<i64> + TryFrom<u64>>(self) -> Option<T>;
    /// The real and the imaginary part.
    fn single(self) -> Option<[f32; 2]>;
    fn double(self) -> [f64; 2];
    /// A real number that rounds to a small float just as `self` would.
    fn sticky(self) -> Option<f64>;
    fn show(self) -> String;
}

macro_rules! wide_integer {
    ($integer:ty) => {
        impl Wide for $integer {
            fn integer<T: TryFrom<i64> + TryFrom<u64>>(self) -> Option<T> {
                T::try_from(self).ok()
            }

            fn single(self) -> Option<[f32; 2]> {
                Some([self as f32, 0.0])
            }

            fn double(self) -> [f64; 2] {
                [self as f64, 0.0]
            }

            fn sticky(self) -> Option<f64> {
                // Bits that `f64` may drop are folded into one that it keeps, lest they make a tie.
                let inexact = self.abs_diff(0) >> 53 != 0 && self & 0x7ff != 0;
                Some(if inexact { self & !0x7ff | 0x800 } else { self } as f64)
            }

            fn show(self) -> String {
                self.to_string()
            }
        }
    };
}
wide_integer!(i64);
wide_integer!(u64);

impl Wide for f64 {
    fn integer<T: TryFrom<i64> + TryFrom<u64>>(self) -> Option<T> {
        const HALF_RANGE: f64 = (1_u64 << 63) as f64;
        if (-HALF_RANGE..HALF_RANGE).contains(&self) {
            let whole = self as i64;
            whole.integer().filter(|_| whole as f64 == self)
        } else {
            (self as u64).integer().filter(|_| (HALF_RANGE..2.0 * HALF_RANGE).contains(&self))
        }
    }

    fn single(self) -> Option<[f32; 2]> {
        let single = self as f32;
        (single.is_finite() == self.is_finite()).then_some([single, 0.0])
    }

    fn double(self) -> [f64; 2] {
        [self, 0.0]
    }

    fn sticky(self) -> Option<f64> {
        Some(self)
    }

    fn show(self) -> String {
        format!("{self:?}")
    }
}

impl Wide for Complex<f64> {
    fn integer<T: TryFrom<i64> + TryFrom<u64>>(self) -> Option<T> {
        real(self.double())?.integer()
    }

    fn single(self) -> Option<[f32; 2]> {
        Some([self.re.single()?[0], self.im.single()?[0]])
    }

    fn double(self) -> [f64; 2] {
        [self.re, self.im]
    }

    fn sticky(self) -> Option<f64> {
        real(self.double())
    }

    fn show(self) -> String {
        format!("{:?}{:+?}i", self.re, self.im)
    }
}
