//! From stored values to physical ones.

use std::sync::Arc;

use bytes::BytesMut;
use parking_lot::Mutex;

use super::clock::{Clock, since_1970};
use super::date::{Nanos, step_nanos};
use super::encoding::{Encoding, is_float, is_integer, reinterpret};
use crate::dtype::{ByteOrder, DataType, TimeUnit};
use crate::engine::{Engine, on_threads};
use crate::error::{Error, ErrorKind, Result};
use crate::slab::Slab;

/// The items that a thread takes at a time. So few are not worth handing to another thread.
pub(crate) const BATCH: usize = 1 << 15;

/// Evaluates `$body` with `$items` bound to an iterator over the integers in `$bytes`.
macro_rules! with_integers {
    ($data_type:expr, $bytes:expr, |$items:ident| $body:expr, else $other:expr) => {
        with_integers!($data_type, $bytes, $items, $body, $other,
            Int8 i8, Int16 i16, Int32 i32, Int64 i64, UInt8 u8, UInt16 u16, UInt32 u32, UInt64 u64)
    };
    ($data_type:expr, $bytes:expr, $items:ident, $body:expr, $other:expr, $($name:ident $type:ty),*) => {
        match $data_type {
            $(DataType::$name => {
                let $items = $bytes.as_chunks().0.iter().map(|&item| <$type>::from_le_bytes(item));
                $body
            })*
            _ => $other,
        }
    };
}

impl Encoding {
    /// Decodes on the calling thread.
    pub fn decode(&self, stored: Slab) -> Result<Slab> {
        if self.keeps_bytes(&stored)? {
            return reinterpret(stored, &self.decoded);
        }
        let attempt = |to: DataType| {
            let mut out = BytesMut::zeroed(stored.len() * size(&to));
            self.convert(stored.as_bytes(), &to, &mut out)?;
            Slab::from_bytes(to, stored.shape(), ByteOrder::Little, out)
        };
        attempt(self.decoded.clone()).or_else(|error| attempt(self.fallback(error)?))
    }

    /// Decodes on the engine's threads.
    pub async fn decode_on(self: &Arc<Self>, engine: &Engine, stored: Slab) -> Result<Slab> {
        if stored.len() <= BATCH || self.keeps_bytes(&stored)? {
            return self.decode(stored);
        }
        match self.convert_on(engine, &stored, self.decoded.clone()).await {
            Err(error) => self.convert_on(engine, &stored, self.fallback(error)?).await,
            decoded => decoded,
        }
    }

    async fn convert_on(
        self: &Arc<Self>,
        engine: &Engine,
        stored: &Slab,
        to: DataType,
    ) -> Result<Slab> {
        let (count, batch_bytes) = (stored.len().div_ceil(BATCH), BATCH * size(&to));
        let mut out = BytesMut::zeroed(stored.len() * size(&to));
        let batches = (0..count).map(|_| Mutex::new(out.split_to(batch_bytes.min(out.len()))));
        let batches: Arc<[Mutex<BytesMut>]> = batches.collect();
        let job = (self.clone(), stored.clone(), to.clone(), batches.clone());
        on_threads(engine.pool(), count, move |number| {
            let (encoding, stored, to, batches) = &job;
            let items = stored.bytes_of(number * BATCH..stored.len().min((number + 1) * BATCH));
            encoding.convert(items, to, &mut batches[number].lock())
        })
        .await?;
        // Neighbours join without a copy.
        let mut out = BytesMut::new();
        batches.iter().for_each(|batch| out.unsplit(std::mem::take(&mut batch.lock())));
        Slab::from_bytes(to, stored.shape(), ByteOrder::Little, out)
    }

    /// Whether decoding changes no bit of this slab.
    fn keeps_bytes(&self, stored: &Slab) -> Result<bool> {
        if *stored.data_type() != self.stored {
            let (given, wanted) = (stored.data_type(), &self.stored);
            return Err(Error::mismatch(format_args!("the slab holds {given}, not {wanted}")));
        }
        let replaces = is_float(&self.packed) && self.masked_numbers().next().is_some();
        Ok(self.decoded == self.packed && !self.is_scaled() && !replaces)
    }

    /// The type to try after a time did not fit the usual one.
    fn fallback(&self, error: Error) -> Result<DataType> {
        match (&self.clock, error.kind()) {
            (Some(Clock { calendar: Some(_), .. }), ErrorKind::Corrupt) => Ok(since_1970()),
            (Some(_), ErrorKind::Corrupt) => Ok(DataType::TimeDelta(TimeUnit::Nanosecond.into())),
            _ => Err(error),
        }
    }

    fn masked_numbers(&self) -> impl Iterator<Item = f64> {
        let number = |mask: &Slab| mask.cast(DataType::Float64).ok()?.to_vec().ok()?.pop();
        self.masks.iter().filter_map(number).filter(|mask: &f64| !mask.is_nan())
    }

    /// Fills `out` with items of the type `to`.
    fn convert(&self, items: &[u8], to: &DataType, out: &mut [u8]) -> Result<()> {
        let packed = &self.packed;
        if let Some(clock) = self.clock.as_ref().filter(|_| is_integer(packed) && !self.is_scaled())
        {
            // Doubles would round a count of nanoseconds.
            let masks: Vec<&[u8]> = self.masks.iter().map(Slab::as_bytes).collect();
            let time = |(count, item): (i128, &[u8])| {
                (count != i64::MIN.into() && !masks.contains(&item)).then(|| clock.at_whole(count))
            };
            let mut counts = Vec::new();
            with_integers!(packed, items, |all| counts.extend(all.map(i128::from)), else ());
            let times = counts.into_iter().zip(items.chunks(size(packed))).map(time);
            return write_times(times, clock, to, out);
        }
        with_integers!(packed, items, |all| self.unpack(all.map(|it| it as f64), to, out), else {
            match packed {
                DataType::Float32 => {
                    let all = items.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it).into());
                    self.unpack(all, to, out)
                }
                DataType::Float64 => {
                    self.unpack(items.as_chunks().0.iter().map(|&it| f64::from_le_bytes(it)), to, out)
                }
                _ => {
                    let all = items.chunks(size(packed)).filter_map(|it| packed.float_to_f64(it));
                    self.unpack(all, to, out)
                }
            }
        })
    }

    fn unpack(&self, all: impl Iterator<Item = f64>, to: &DataType, out: &mut [u8]) -> Result<()> {
        let mut masks: Vec<f64> = self.masked_numbers().collect();
        // With one mask or none the loops below have no branch.
        let first = masks.pop().unwrap_or(f64::NAN);
        let is_missing = |it: f64| it == first || (!masks.is_empty() && masks.contains(&it));
        let all = all.map(|it| if is_missing(it) { f64::NAN } else { it });
        // Adding a negative zero changes no number, not even a zero's sign.
        let (scale, offset) = (self.scale.unwrap_or(1.0), self.offset.unwrap_or(-0.0));
        match (to, &self.clock) {
            (_, Some(clock)) => {
                let step = step_of(to);
                let time = |it: f64| (!it.is_nan()).then(|| clock.at(it * scale + offset, step));
                return write_times(all.map(time), clock, to, out);
            }
            (DataType::Float64, _) => write(all.map(|it| (it * scale + offset).to_le_bytes()), out),
            (DataType::Float32, _) => {
                let (scale, offset) = (scale as f32, offset as f32);
                write(all.map(|it| (it as f32 * scale + offset).to_le_bytes()), out);
            }
            (DataType::Bool, _) => write(all.map(|it| [u8::from(it != 0.0)]), out),
            _ => {
                for (value, item) in all.zip(out.chunks_mut(size(to))) {
                    let bytes = to.float_from_f64(value).ok_or_else(|| Error::mismatch(to))?;
                    item.copy_from_slice(&bytes);
                }
            }
        }
        Ok(())
    }
}

fn size(data_type: &DataType) -> usize {
    data_type.item_size().unwrap_or(1)
}

fn step_of(data_type: &DataType) -> Nanos {
    match data_type {
        DataType::DateTime(step) | DataType::TimeDelta(step) => step_nanos(*step).unwrap_or(1),
        _ => 1,
    }
}

fn write<const N: usize>(items: impl Iterator<Item = [u8; N]>, out: &mut [u8]) {
    out.as_chunks_mut().0.iter_mut().zip(items).for_each(|(place, item)| *place = item);
}

fn write_times(
    times: impl Iterator<Item = Option<Nanos>>,
    clock: &Clock,
    to: &DataType,
    out: &mut [u8],
) -> Result<()> {
    let step = step_of(to);
    let count = |time: Nanos| {
        // A duration moves to a finer step, where a date has no finer one to move to.
        let is_kept = clock.calendar.is_some() || time % step == 0;
        i64::try_from(time.div_euclid(step)).ok().filter(|&count| is_kept && count != i64::MIN)
    };
    for (time, item) in times.zip(out.as_chunks_mut().0) {
        let count = time.map_or(Some(i64::MIN), count).ok_or_else(|| {
            Error::corrupt(format_args!("a time is out of the range of {to}"))
                .advise("if it stands for a missing one, name it in the attribute `missing_value`")
        })?;
        *item = count.to_le_bytes();
    }
    Ok(())
}
