//! Converts between `f64` and the floats of 16 bits or fewer.

use half::f16;
use smallvec::SmallVec;

use super::DataType;

/// The nearest `f16`, as in NumPy. `f16::from_f64` drops low bits before it rounds.
pub(crate) fn f16_from_f64(value: f64) -> f16 {
    f16::from_bits(SmallFloat::HALF.encode(value))
}

/// Which bit patterns are not ordinary numbers.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent holds the infinities and NaNs.
    Ieee,
    /// The top magnitude is NaN.
    TopIsNan,
    /// What would be the negative zero is NaN.
    NegativeZeroIsNan,
    /// The top magnitude is NaN, and there is no sign and no zero.
    Unsigned,
    /// Every pattern is a number.
    None,
}

/// The layout of a float of 16 bits or fewer, as the package `ml_dtypes` defines it.
#[derive(Clone, Copy)]
pub(crate) struct SmallFloat {
    exponent_bits: i32,
    mantissa_bits: i32,
    bias: i32,
    specials: Specials,
}

impl SmallFloat {
    const HALF: SmallFloat =
        SmallFloat { exponent_bits: 5, mantissa_bits: 10, bias: 15, specials: Specials::Ieee };

    pub(crate) fn of(data_type: &DataType) -> Option<SmallFloat> {
        let (exponent_bits, mantissa_bits, bias, specials) = match data_type {
            DataType::Float16 => return Some(SmallFloat::HALF),
            DataType::BFloat16 => (8, 7, 127, Specials::Ieee),
            DataType::Float8E3M4 => (3, 4, 3, Specials::Ieee),
            DataType::Float8E4M3Fn => (4, 3, 7, Specials::TopIsNan),
            DataType::Float8E4M3Fnuz => (4, 3, 8, Specials::NegativeZeroIsNan),
            DataType::Float8E4M3B11Fnuz => (4, 3, 11, Specials::NegativeZeroIsNan),
            DataType::Float8E5M2 => (5, 2, 15, Specials::Ieee),
            DataType::Float8E5M2Fnuz => (5, 2, 16, Specials::NegativeZeroIsNan),
            DataType::Float8E8M0Fnu => (8, 0, 127, Specials::Unsigned),
            DataType::Float4E2M1Fn => (2, 1, 1, Specials::None),
            DataType::Float6E2M3Fn => (2, 3, 1, Specials::None),
            DataType::Float6E3M2Fn => (3, 2, 3, Specials::None),
            _ => return None,
        };
        Some(SmallFloat { exponent_bits, mantissa_bits, bias, specials })
    }

    fn sign_bit(self) -> i32 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The bits of the largest finite value.
    fn largest(self) -> i32 {
        let top = self.sign_bit() - 1;
        match self.specials {
            Specials::Ieee => top - (1 << self.mantissa_bits),
            Specials::TopIsNan | Specials::Unsigned => top - 1,
            Specials::NegativeZeroIsNan | Specials::None => top,
        }
    }

    pub(crate) fn decode(self, bits: u16) -> f64 {
        let bits = i32::from(bits);
        let magnitude = bits & (self.sign_bit() - 1);
        let value = if magnitude > self.largest() {
            let infinite = self.specials == Specials::Ieee && magnitude == self.largest() + 1;
            if infinite { f64::INFINITY } else { f64::NAN }
        } else if self.specials == Specials::NegativeZeroIsNan && bits == self.sign_bit() {
            return f64::NAN;
        } else if self.specials == Specials::Unsigned {
            power_of_two(magnitude - self.bias)
        } else {
            let exponent = (magnitude >> self.mantissa_bits).max(1);
            let significand = magnitude - ((exponent - 1) << self.mantissa_bits);
            f64::from(significand) * power_of_two(exponent - self.bias - self.mantissa_bits)
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }

    /// Rounds to the nearest, ties to even. A value out of range becomes an infinity if the type
    /// has one, else NaN if it has that, else its largest value.
    pub(crate) fn encode(self, value: f64) -> u16 {
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        let beyond = self.largest() + 1;
        let magnitude = if value.is_nan() { beyond } else { self.round(value.abs()).min(beyond) };
        let bits = match self.specials {
            Specials::Ieee if value.is_nan() => sign | beyond | 1 << (self.mantissa_bits - 1),
            Specials::Ieee | Specials::TopIsNan => sign | magnitude,
            Specials::NegativeZeroIsNan if magnitude == 0 || magnitude == beyond => magnitude,
            Specials::NegativeZeroIsNan => sign | magnitude,
            Specials::Unsigned if value <= 0.0 => beyond,
            Specials::Unsigned => magnitude.max(0),
            Specials::None => sign | magnitude.min(self.largest()),
        };
        bits as u16
    }

    /// As `encode`, but `None` for a value that would not stay finite, infinite or NaN as it is.
    pub(crate) fn encode_in_range(self, value: f64) -> Option<u16> {
        let bits = self.encode(value);
        let rounded = self.decode(bits);
        let kind = |value: f64| (value.is_finite(), value.is_nan());
        (kind(rounded) == kind(value)).then_some(bits)
    }

    /// The bits of the nearest magnitude, as if the exponent had no upper limit.
    fn round(self, magnitude: f64) -> i32 {
        // Every type has overflowed by then, and the arithmetic below cannot.
        let magnitude = magnitude.min(power_of_two(200));
        // A type without a zero has no subnormals either, and so one more exponent.
        let lowest = i32::from(self.specials != Specials::Unsigned) - self.bias;
        let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(lowest);
        let scaled = magnitude * power_of_two(self.mantissa_bits - exponent);
        // The leading one of a normal significand adds the 1 that is taken off the exponent.
        ((exponent + self.bias - 1) << self.mantissa_bits) + scaled.round_ties_even() as i32
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl DataType {
    /// The little-endian bytes of the nearest value; the low bits of one byte for a packed type.
    ///
    /// A value out of range becomes an infinity or NaN, so convert back to tell whether it fits.
    /// `None` if this is not a real float type, or for NaN if the type has none.
    pub(crate) fn float_from_f64(&self, value: f64) -> Option<SmallVec<[u8; 8]>> {
        match self {
            DataType::Float64 => Some(value.to_le_bytes().into()),
            DataType::Float32 => Some(SmallVec::from_slice(&(value as f32).to_le_bytes())),
            _ if value.is_nan() && self.packed_bits().is_some() => None,
            _ => {
                let bytes = SmallFloat::of(self)?.encode(value).to_le_bytes();
                Some(SmallVec::from_slice(&bytes[..self.item_size().unwrap_or(1)]))
            }
        }
    }

    /// The value of one little-endian item. `None` if it is not an item of a real float type.
    pub(crate) fn float_to_f64(&self, item: &[u8]) -> Option<f64> {
        match (self, self.item_size(), item) {
            (DataType::Float64, ..) => Some(f64::from_le_bytes(item.try_into().ok()?)),
            (DataType::Float32, ..) => Some(f32::from_le_bytes(item.try_into().ok()?).into()),
            (_, Some(2), &[low, high]) => {
                Some(SmallFloat::of(self)?.decode(u16::from_le_bytes([low, high])))
            }
            (_, Some(1) | None, &[byte]) => Some(SmallFloat::of(self)?.decode(byte.into())),
            _ => None,
        }
    }
}
