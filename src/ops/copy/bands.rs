//! Cuts a source that is cheap to read only from front to back into bands: runs of its stored order.

use super::blocks::Rechunking;
use crate::metadata::{ArrayMetadata, AxisOrder};

/// Large enough to keep all threads encoding, and small enough for a tight limit on memory.
const BAND_BYTES: u64 = 16 << 20;

/// The shape of a band of the array. New chunks that lie within it let a copy go band by band.
pub(super) fn shape(array: &ArrayMetadata, item_bytes: u64) -> Vec<u64> {
    let (mut band, mut items) = (array.shape.clone(), BAND_BYTES / item_bytes.max(1));
    for axis in array.order.axes(band.len()).rev() {
        let len = band[axis].max(1);
        // Bands of equal length leave the least padding.
        (band[axis], items) = (len.div_ceil(len.div_ceil(items.max(1))), items / len);
    }
    band
}

/// How many new chunks a band has along each axis, if the thinnest one fits in `memory`.
pub(super) fn choose(grid: &Rechunking, order: &AxisOrder, memory: u64) -> Option<Vec<u64>> {
    let lengths = grid.shape.iter().zip(grid.new_chunks);
    let mut band: Vec<u64> = lengths.map(|(len, &chunk)| len.div_ceil(chunk).max(1)).collect();
    for axis in order.axes(band.len()) {
        let all = std::mem::replace(&mut band[axis], 1);
        let bytes = grid.bytes(&band);
        if bytes <= memory {
            band[axis] = (BAND_BYTES.min(memory) / bytes).clamp(1, all);
            return Some(band);
        }
        // A part of a row is a run too. Blocks are taken in C order.
        if grid.shape[axis] > 1 && (grid.new_chunks[axis] > 1 || *order != AxisOrder::C) {
            break;
        }
    }
    None
}
