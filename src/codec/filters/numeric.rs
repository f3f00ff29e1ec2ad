//! The filters from numbers to numbers: astype, fixedscaleoffset, quantize and delta.

use super::delta;
use super::number::{BATCH, Class, Conversion, Number, batches, unstorable};
use crate::dtype::{DataType, Descr};
use crate::error::{Error, Result};
use crate::metadata::{Operation, Scalar, components};

pub(crate) struct Numeric {
    operation: Operation,
    decoded: Number,
    stored: Number,
    /// The numbers in an item: 2 if it is complex, or else 1.
    parts: usize,
}

impl Numeric {
    pub(crate) fn new(operation: Operation, decoded: &Descr, stored: &Descr) -> Result<Numeric> {
        Numeric::supported(operation, decoded, stored).ok_or_else(|| {
            let (decoded, stored) = (&decoded.data_type, &stored.data_type);
            Error::unsupported(format_args!("storing {decoded} as {stored} is not supported"))
        })
    }

    fn supported(operation: Operation, decoded: &Descr, stored: &Descr) -> Option<Numeric> {
        let types = [&decoded.data_type, &stored.data_type];
        let is_time = |of: &DataType| matches!(of, DataType::DateTime(_) | DataType::TimeDelta(_));
        let times = types.into_iter().filter(|of| is_time(of)).count();
        let (decoded, stored) =
            (Number::new(&components(decoded))?, Number::new(&components(stored))?);
        let parts = types[0].item_size()? / decoded.size;
        let classes = [decoded.class, stored.class];
        let known = match operation {
            Operation::Cast => true,
            Operation::Delta => !classes.contains(&Class::Bool),
            Operation::ScaleOffset { .. } => {
                parts == 1 && times == 0 && !classes.contains(&Class::Bool)
            }
            Operation::Quantize { .. } => parts == 1 && classes == [Class::Float; 2],
        };
        // NumPy converts between units of time, which a plain cast would not do.
        let same_unit = times < 2 || types[0] == types[1];
        (known && same_unit && types[1].item_size()? == parts * stored.size).then_some(Numeric {
            operation,
            decoded,
            stored,
            parts,
        })
    }

    /// The sizes of a decoded and of a stored item.
    pub(crate) fn item_sizes(&self) -> (usize, usize) {
        (self.parts * self.decoded.size, self.parts * self.stored.size)
    }

    /// Whether the stored bytes are the decoded ones already.
    pub(crate) fn decodes_to_itself(&self) -> bool {
        self.decoded == self.stored
            && matches!(self.operation, Operation::Cast | Operation::Quantize { .. })
    }

    /// `src` and `dst` hold equally many items, here and in `encode`.
    pub(crate) fn decode(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
        self.try_decode(src, dst).map_err(|index| {
            let (value, decoded) = (self.stored.show(src, index), self.decoded);
            Error::corrupt(format_args!("the stored number {value} decodes to no {decoded}"))
        })
    }

    pub(crate) fn encode(&self, src: &[u8], dst: &mut [u8]) -> Result<()> {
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
            Operation::Delta => delta::decode(from, to, self.parts),
            Operation::ScaleOffset { offset, scale } => {
                let float = self.stored.precision();
                let (offset, scale) = (float.round(offset.to_f64()), float.round(scale.to_f64()));
                map_floats(from, to, |value| float.round(float.round(value / scale) + offset))
            }
        }
    }

    fn try_encode(&self, src: &[u8], dst: &mut [u8]) -> Conversion {
        let (from, to) = ((self.decoded, src), (self.stored, dst));
        let float = self.decoded.precision();
        match self.operation {
            Operation::Cast => cast(from, to),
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
                let scaled = |value| float.round(float.round(value - offset) * scale);
                map_floats(from, to, |value| scaled(value).round_ties_even())
            }
            Operation::Quantize { digits } => {
                let bits = (f64::from(digits) * std::f64::consts::LOG2_10).ceil();
                let scale = float.round(2_f64.powi(bits as i32));
                let scaled = |value: f64| float.round(value * scale);
                map_floats(from, to, |value| float.round(scaled(value).round_ties_even() / scale))
            }
        }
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
    // Only 64-bit integers are too wide for `f64`.
    if from.0.is_float() || from.0.size < 8 {
        map_floats(from, to, |value| value)
    } else {
        map_ints(from, to, |value| value)
    }
}

/// Applies `change` and casts. A finite number must stay finite, and fit the type.
fn map_floats(
    (from, src): (Number, &[u8]),
    (to, dst): (Number, &mut [u8]),
    change: impl Fn(f64) -> f64,
) -> Conversion {
    let (mut before, mut after) = ([0.0; BATCH], [0.0; BATCH]);
    for (batch, (src, dst, count)) in batches((from, src), (to, dst)).enumerate() {
        let (before, after) = (&mut before[..count], &mut after[..count]);
        from.load_floats(src, before);
        let overflows = |old: f64, new: f64| old.is_finite() & !new.is_finite();
        let mut overflowed = false;
        for (old, new) in before.iter().zip(&mut *after) {
            *new = change(*old);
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
