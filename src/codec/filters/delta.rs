//! The first item, then each item's difference from the one before.

use super::number::{BATCH, Class, Conversion, Number, batches};
use super::units::NAT;

/// `parts` is 2 for complex items, whose real and imaginary parts are summed apart.
pub(super) fn decode(
    (stored, src): (Number, &[u8]),
    (decoded, dst): (Number, &mut [u8]),
    parts: usize,
) -> Conversion {
    if decoded.class == Class::Bool {
        // NumPy's sum of booleans stays true once it is.
        let (steps, mut value) = (src.chunks(stored.size), [0.0]);
        let falses = steps.take_while(|step| {
            stored.load_floats(step, &mut value);
            value == [0.0]
        });
        let (before, after) = dst.split_at_mut(falses.count());
        before.fill(0);
        after.fill(1);
    } else if stored.is_float() || decoded.is_float() {
        let (mut sums, mut values) = (Sums::new(decoded, stored, parts), [0.0; BATCH]);
        for (batch, (src, dst, count)) in batches((stored, src), (decoded, dst)).enumerate() {
            let values = &mut values[..count];
            stored.load_floats(src, values);
            values.iter_mut().for_each(|value| *value = sums.add(*value));
            if !decoded.is_float() && decoded.size < 8 {
                // numcodecs' differences of integers wrap, which the sums undo while they are exact.
                let exact = values.iter_mut().filter(|sum| sums.is_exact(**sum));
                exact.for_each(|sum| *sum = decoded.wrap(*sum as i128) as f64);
            }
            if let Some(index) = decoded.find_unfit(values) {
                return Err(batch * BATCH + index);
            }
            decoded.store_floats(values, dst);
        }
    } else {
        let (mut sum, mut values) = (0_u64, [0; BATCH]);
        for (src, dst, count) in batches((stored, src), (decoded, dst)) {
            stored.load_ints(src, &mut values);
            for value in &mut values[..count] {
                sum = sum.wrapping_add(*value as u64);
                *value = sum.into();
            }
            decoded.store_ints(&values, dst);
        }
    }
    Ok(())
}

pub(super) fn encode(from: (Number, &[u8]), to: (Number, &mut [u8]), parts: usize) -> Conversion {
    if from.0.class == Class::Bool
        && let Some(index) = from.1.windows(2).position(|pair| pair[0] > pair[1])
    {
        return Err(index + 1);
    }
    if from.0.is_float() || to.0.is_float() {
        encode_floats(from, to, parts)
    } else {
        encode_ints(from, to)
    }
}

/// In a sum of times, all after a NaT is NaT.
pub(super) fn decode_times(
    (stored, src): (Number, &[u8]),
    (decoded, dst): (Number, &mut [u8]),
) -> Conversion {
    decode((stored, src), (decoded, dst), 1)?;
    let rest = dst[count_before_nat(stored, src) * decoded.size..].chunks_mut(decoded.size);
    rest.for_each(|time| decoded.store_ints(&[NAT.into()], time));
    Ok(())
}

/// So nothing but NaT may follow a NaT, and no other step may look like one.
pub(super) fn encode_times(
    (decoded, src): (Number, &[u8]),
    (stored, dst): (Number, &mut [u8]),
) -> Conversion {
    let known = count_before_nat(decoded, src);
    let ((times, rest), (steps, nats)) =
        (src.split_at(known * decoded.size), dst.split_at_mut(known * stored.size));
    encode((decoded, times), (stored, steps), 1)?;
    nats.chunks_mut(stored.size).for_each(|step| stored.store_ints(&[NAT.into()], step));
    let lost = rest.chunks(decoded.size).position(|time| !is_nat(decoded, time));
    match (count_before_nat(stored, steps), lost) {
        (index, _) if index < known => Err(index),
        (_, lost) => lost.map_or(Ok(()), |index| Err(known + index)),
    }
}

fn count_before_nat(number: Number, items: &[u8]) -> usize {
    items.chunks(number.size).take_while(|item| !is_nat(number, item)).count()
}

fn is_nat(number: Number, item: &[u8]) -> bool {
    let mut value = [0];
    number.load_ints(item, &mut value);
    value[0] as i64 == NAT
}

/// Differences wrap, and so do the sums that undo them. Only a narrower stored type loses any.
fn encode_ints((decoded, src): (Number, &[u8]), (stored, dst): (Number, &mut [u8])) -> Conversion {
    let (mut previous, mut values) = (0, [0; BATCH]);
    for (batch, (src, dst, count)) in batches((decoded, src), (stored, dst)).enumerate() {
        let values = &mut values[..count];
        decoded.load_ints(src, values);
        for value in &mut *values {
            (*value, previous) = (*value - previous, *value);
        }
        if stored.size != decoded.size {
            values.iter_mut().for_each(|step| *step = decoded.wrap(*step));
            let is_lost = |&step: &i128| decoded.wrap(stored.wrap(step)) != step;
            if let Some(index) = values.iter().position(is_lost) {
                return Err(batch * BATCH + index);
            }
        }
        if stored.class == Class::Bool
            && let Some(index) = stored.find_unfit_int(values)
        {
            return Err(batch * BATCH + index);
        }
        stored.store_ints(values, dst);
    }
    Ok(())
}

/// Sums the differences as a reader will. Floats may drift by rounding, but integers may not, and
/// a NaN or an infinity must not spread to the numbers after it.
fn encode_floats(
    (decoded, src): (Number, &[u8]),
    (stored, dst): (Number, &mut [u8]),
    parts: usize,
) -> Conversion {
    let exact = !decoded.is_float() || !stored.is_float();
    let (mut sums, mut previous) = (Sums::new(decoded, stored, parts), [0.0; 2]);
    let (mut values, mut steps) = ([0.0; BATCH], [0.0; BATCH]);
    for (batch, (src, dst, count)) in batches((decoded, src), (stored, dst)).enumerate() {
        decoded.load_floats(src, &mut values);
        for index in 0..count {
            let before = std::mem::replace(&mut previous[index & (parts - 1)], values[index]);
            steps[index] = decoded.precision().round(values[index] - before);
        }
        stored.store_floats(&steps[..count], dst);
        stored.load_floats(dst, &mut steps);
        for (index, (&value, &step)) in values[..count].iter().zip(&steps).enumerate() {
            let back = decoded.precision().round(sums.add(step));
            let restored = if decoded.is_float() {
                let close = !exact && back.is_finite() && value.is_finite();
                back == value || close || (back.is_nan() && value.is_nan())
            } else {
                back == value && value.abs() < (1_u64 << f64::MANTISSA_DIGITS) as f64
            };
            if !restored {
                return Err(batch * BATCH + index);
            }
        }
    }
    Ok(())
}

/// Running sums in NumPy's common type of the decoded and the stored type.
struct Sums {
    float: Number,
    last: [f64; 2],
    complex: bool,
}

impl Sums {
    fn new(decoded: Number, stored: Number, parts: usize) -> Sums {
        let size = |of: Number| if of.is_float() { of.size } else { (2 * of.size).min(8) };
        // Adding to a negative zero changes nothing, not even the sign of a zero.
        Sums {
            float: Number::float(size(decoded).max(size(stored))),
            last: [-0.0; 2],
            complex: parts == 2,
        }
    }

    /// Whether the float holds this integer and its neighbour, and so all smaller ones.
    fn is_exact(&self, sum: f64) -> bool {
        let next = sum.abs() + 1.0;
        sum.fract() == 0.0 && self.float.round(next) - sum.abs() == 1.0
    }

    fn add(&mut self, step: f64) -> f64 {
        let sum = self.float.round(self.last[0] + step);
        self.last = [if self.complex { self.last[1] } else { sum }, sum];
        sum
    }
}
