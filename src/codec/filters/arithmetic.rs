//! What the filters from numbers to numbers compute.

use super::delta;
use super::number::Class::{Signed, Unsigned};
use super::number::{BATCH, Conversion, Number, batches, unstorable};
use crate::dtype::{DataType, Descr};
use crate::error::{Error, Result};
use crate::metadata::{Operation, Scalar, components, is_time};

pub(super) struct Arithmetic {
    operation: Operation,
    decoded: Number,
    stored: Number,
    /// The numbers in an item: 2 if it is complex, or else 1.
    parts: usize,
    /// NumPy divides a complex number by multiplying with the reciprocal.
    stores_complex: bool,
    /// NumPy takes the stored numbers for timedeltas, so NaT spreads and a division has no fraction.
    stores_durations: bool,
}

impl Arithmetic {
    /// The types are both complex or both real, and count any time in one unit.
    pub(super) fn new(
        operation: Operation,
        decoded: &Descr,
        stored: &Descr,
        stores_complex: bool,
    ) -> Option<Arithmetic> {
        let (item_size, takes_times) = (decoded.data_type.item_size()?, is_time(decoded));
        let is_duration = |of: &Descr| matches!(of.data_type, DataType::TimeDelta(_));
        let stores_times = is_time(stored);
        let stores_durations =
            is_duration(stored) || (is_duration(decoded) && stored.data_type == DataType::UInt64);
        let (decoded, stored) =
            (Number::new(&components(decoded))?, Number::new(&components(stored))?);
        let parts = item_size / decoded.size;
        let known = match operation {
            Operation::Cast | Operation::Delta => true,
            Operation::ScaleOffset { offset: Scalar::Int(_), .. } if stores_durations => {
                !takes_times
            }
            Operation::ScaleOffset { .. } => !takes_times && !stores_times,
            Operation::Quantize { .. } => parts == 1 && decoded.is_float() && stored.is_float(),
        };
        known.then_some(Arithmetic {
            operation,
            decoded,
            stored,
            parts,
            stores_complex,
            stores_durations,
        })
    }

    /// The sizes of a decoded and of a stored item.
    pub(super) fn item_sizes(&self) -> (usize, usize) {
        (self.parts * self.decoded.size, self.parts * self.stored.size)
    }

    /// Whether the stored bytes are the decoded ones already.
    pub(super) fn decodes_to_itself(&self) -> bool {
        self.decoded == self.stored
            && matches!(self.operation, Operation::Cast | Operation::Quantize { .. })
    }

    /// `src` and `dst` hold equally many items, here and in `encode`.
    pub(super) fn decode(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
        self.try_decode(src, dst).map_err(|index| {
            let (value, decoded) = (self.stored.show(src, index), self.decoded);
            Error::corrupt(format_args!("the stored number {value} decodes to no {decoded}"))
        })
    }

    pub(super) fn encode(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
        let outcome = self.try_encode(src, dst).and_then(|()| self.check_decodable(dst));
        outcome.map_err(|index| {
            let (value, stored) = (self.decoded.show(src, index), self.stored);
            unstorable(match index.checked_sub(self.parts) {
                Some(before) if self.operation == Operation::Delta => {
                    let before = self.decoded.show(src, before);
                    format!("the step from {before} to {value} cannot be stored as {stored}")
                }
                _ => format!("the value {value} cannot be stored as {stored}"),
            })
        })
    }

    fn try_decode(&self, src: &[u8], dst: &mut [u8]) -> Conversion {
        let (from, to) = ((self.stored, src), (self.decoded, dst));
        match self.operation {
            Operation::Cast | Operation::Quantize { .. } => cast(from, to),
            Operation::Delta if self.stores_durations => delta::decode_times(from, to),
            Operation::Delta => delta::decode(from, to, self.parts),
            Operation::ScaleOffset { offset: Scalar::Int(offset), scale }
                if self.stores_durations =>
            {
                let divide = |value: i128| match scale {
                    Scalar::Int(scale) if scale != 0 => value / i128::from(scale),
                    _ => (value as f64 / scale.to_f64()) as i128,
                };
                map_ints(from, to, |value| divide(value).saturating_add(offset.into()))
            }
            Operation::ScaleOffset { offset, scale } => {
                let float = self.stored.precision();
                let (offset, scale) = (float.round(offset.to_f64()), float.round(scale.to_f64()));
                if !self.stores_complex {
                    return map_floats(from, to, |_, it| {
                        float.round(float.round(it / scale) + offset)
                    });
                }
                let factor = float.round(1.0 / scale);
                map_floats(from, to, |index, value| {
                    float.round(float.round(value * factor) + self.real_only(index, offset))
                })
            }
        }
    }

    fn try_encode(&self, src: &[u8], dst: &mut [u8]) -> Conversion {
        let (from, to) = ((self.decoded, src), (self.stored, dst));
        let float = self.decoded.precision();
        match self.operation {
            Operation::Cast => cast(from, to),
            Operation::Delta if self.stores_durations => delta::encode_times(from, to),
            Operation::Delta => delta::encode(from, to, self.parts),
            Operation::ScaleOffset { offset: Scalar::Int(offset), scale: Scalar::Int(scale) }
                if !self.decoded.is_float() =>
            {
                map_ints(from, to, |value| {
                    (value - i128::from(offset)).saturating_mul(scale.into())
                })
            }
            Operation::ScaleOffset { offset, scale } => {
                let (offset, scale) = (float.round(offset.to_f64()), float.round(scale.to_f64()));
                map_floats(from, to, |index, value| {
                    let shifted = float.round(value - self.real_only(index, offset));
                    float.round(shifted * scale).round_ties_even()
                })
            }
            Operation::Quantize { digits } => {
                let bits = (f64::from(digits) * std::f64::consts::LOG2_10).ceil();
                let scale = float.round(2_f64.powi(bits as i32));
                let scaled = |value: f64| float.round(value * scale);
                map_floats(from, to, |_, value| {
                    float.round(scaled(value).round_ties_even() / scale)
                })
            }
        }
    }

    /// `offset` for the number at `index`, unless that is an imaginary part.
    fn real_only(&self, index: usize, offset: f64) -> f64 {
        if index & (self.parts - 1) == 0 { offset } else { 0.0 }
    }

    /// Rounding can carry a value that was stored out of the decoded type's range.
    fn check_decodable(&self, stored: &[u8]) -> Conversion {
        let rounds = match self.operation {
            Operation::ScaleOffset { .. } => true,
            Operation::Cast => self.stored.is_float() && !self.decoded.is_float(),
            Operation::Delta | Operation::Quantize { .. } => false,
        };
        if !rounds {
            return Ok(());
        }
        let mut decoded = [0; BATCH * 8];
        stored.chunks(BATCH * self.stored.size).enumerate().try_for_each(|(batch, stored)| {
            self.try_decode(stored, &mut decoded).map_err(|index| batch * BATCH + index)
        })
    }
}

fn cast(from: (Number, &[u8]), to: (Number, &mut [u8])) -> Conversion {
    let (old, new) = (from.0, to.0);
    if matches!((old.class, new.class), (Signed, Unsigned) | (Unsigned, Signed)) {
        // An integer may wrap, if casting it back restores it.
        let wrap = |value| Some(new.wrap(value)).filter(|&it| old.wrap(it) == value);
        return map_ints(from, to, |value| wrap(value).unwrap_or(value));
    }
    // Only 64-bit integers are too wide for `f64`.
    if old.is_float() || old.size < 8 {
        map_floats(from, to, |_, value| value)
    } else {
        map_ints(from, to, |value| value)
    }
}

/// Applies `change` to each number with its index in the batch, and casts. A finite number must stay finite, and fit the type.
fn map_floats(
    (from, src): (Number, &[u8]),
    (to, dst): (Number, &mut [u8]),
    change: impl Fn(usize, f64) -> f64,
) -> Conversion {
    let (mut before, mut after) = ([0.0; BATCH], [0.0; BATCH]);
    for (batch, (src, dst, count)) in batches((from, src), (to, dst)).enumerate() {
        let (before, after) = (&mut before[..count], &mut after[..count]);
        from.load_floats(src, before);
        let overflows = |old: f64, new: f64| old.is_finite() & !new.is_finite();
        let mut overflowed = false;
        for (index, (old, new)) in before.iter().zip(&mut *after).enumerate() {
            *new = change(index, *old);
            overflowed |= overflows(*old, *new);
        }
        let unfit = match overflowed {
            true => (0..count).find(|&index| overflows(before[index], after[index])),
            false => to.find_unfit(after),
        };
        if let Some(index) = unfit {
            return Err(batch * BATCH + index);
        }
        to.store_floats(after, dst);
    }
    Ok(())
}

/// Applies `change` to integers and casts. The result must fit the type.
fn map_ints(
    (from, src): (Number, &[u8]),
    (to, dst): (Number, &mut [u8]),
    change: impl Fn(i128) -> i128,
) -> Conversion {
    let (mut ints, mut floats) = ([0; BATCH], [0.0; BATCH]);
    for (batch, (src, dst, count)) in batches((from, src), (to, dst)).enumerate() {
        let (ints, floats) = (&mut ints[..count], &mut floats[..count]);
        from.load_ints(src, ints);
        ints.iter_mut().for_each(|value| *value = change(*value));
        let unfit = if to.is_float() {
            // Going through `f64` to `f32` would round twice.
            for (int, float) in ints.iter().zip(&mut *floats) {
                *float = if to.size == 4 { f64::from(*int as f32) } else { *int as f64 };
            }
            to.store_floats(floats, dst);
            to.find_unfit(floats)
        } else {
            to.store_ints(ints, dst);
            to.find_unfit_int(ints)
        };
        if let Some(index) = unfit {
            return Err(batch * BATCH + index);
        }
    }
    Ok(())
}
