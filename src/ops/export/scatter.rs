//! Finds where the values of a block lie in a file that holds its array in C order.

use crate::chunks::grid::Cells;
use crate::error::Result;
use crate::slab::Slab;

/// Gives `write` each unbroken run of a block's bytes, with its offset from the array's first byte.
pub(super) fn scatter(
    shape: &[u64],
    position: &[u64],
    block: &Slab,
    mut write: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let (lens, bytes) = (block.shape(), block.as_bytes());
    // A run ends with the last axis that the block does not span.
    let outer = lens.iter().zip(shape).rposition(|(len, whole)| len != whole).unwrap_or(0);
    let runs: Cells = lens[..outer].iter().map(|&len| 0..len).collect();
    let run_bytes = (bytes.len() / runs.count().max(1) as usize).max(1);
    // Items of less than a byte come in blocks that start on one.
    let bits = bytes.len() as u128 * 8 / block.len().max(1) as u128;
    for (run, bytes) in runs.into_places().zip(bytes.chunks(run_bytes)) {
        let at = |axis: usize| position[axis] + run.get(axis).unwrap_or(&0);
        let index = (0..shape.len()).fold(0, |index, axis| index * shape[axis] + at(axis));
        write((u128::from(index) * bits / 8) as u64, bytes)?;
    }
    Ok(())
}
