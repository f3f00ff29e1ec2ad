//! Undoes TIFF's horizontal predictor, which imagecodecs calls `delta`.

use super::number::Number;
use crate::dtype::{Descr, Swap};
use crate::error::{Error, Result};
use crate::metadata::PredictorSettings;

/// Running sums along one axis. They wrap, and floats are summed as their bit patterns.
pub(crate) struct Predictor {
    item_size: usize,
    swap: Swap,
    /// The bytes in one step along the axis.
    step: usize,
    /// The bytes in the whole axis, or `None` if that is all of the chunk.
    line: Option<usize>,
    /// The bytes in a chunk, if the settings have a shape.
    pub len: Option<usize>,
}

impl Predictor {
    pub(crate) fn new(settings: &PredictorSettings, items: Option<&Descr>) -> Result<Predictor> {
        let PredictorSettings { descr, shape, axis, distance } = settings;
        let descr = descr.as_ref().or(items);
        let Some((descr, number)) = descr.and_then(|descr| Some((descr, Number::new(descr)?)))
        else {
            return Err(Error::unsupported("it takes integers or floats"));
        };
        if *distance != 1 {
            return Err(Error::unsupported(format_args!("\"dist\" must be 1, not {distance}")));
        }
        let rank = shape.as_ref().map_or(1, Vec::len) as i64;
        if !(-rank..rank).contains(axis) {
            return Err(Error::corrupt(format_args!("rank {rank} has no axis {axis}")));
        }
        let axis = axis.rem_euclid(rank) as usize;
        let bytes_from = |axis: usize| {
            let times = |bytes: usize, &len: &u64| bytes.saturating_mul(len.max(1) as usize);
            Some(shape.as_ref()?[axis..].iter().fold(number.size, times))
        };
        Ok(Predictor {
            item_size: number.size,
            swap: descr.swap(),
            step: bytes_from(axis + 1).unwrap_or(number.size),
            line: bytes_from(axis),
            len: bytes_from(0),
        })
    }

    pub(crate) fn item_size(&self) -> usize {
        self.item_size
    }

    /// `chunk` has whole items, and `len` bytes if that is known.
    pub(crate) fn decode(&self, chunk: &mut [u8]) {
        let sum = match self.item_size {
            1 => sum::<1>,
            2 => sum::<2>,
            4 => sum::<4>,
            _ => sum::<8>,
        };
        self.swap.apply(chunk);
        for line in chunk.chunks_mut(self.line.unwrap_or(usize::MAX)) {
            sum(line, self.step / self.item_size);
        }
        self.swap.apply(chunk);
    }
}

/// Adds to each little-endian item the sum that lies `distance` items before it.
fn sum<const N: usize>(line: &mut [u8], distance: usize) {
    let widen = |item: [u8; N]| {
        let mut wide = [0; 8];
        wide[..N].copy_from_slice(&item);
        u64::from_le_bytes(wide)
    };
    let items = line.as_chunks_mut::<N>().0;
    for index in distance..items.len() {
        let sum = widen(items[index]).wrapping_add(widen(items[index - distance]));
        items[index].copy_from_slice(&sum.to_le_bytes()[..N]);
    }
}
