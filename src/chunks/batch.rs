//! Merges the ranges of chunks that are neighbours in one object or file.

use std::ops::Range;

use super::extent::RANGE_BYTES;

/// Chunks that one range holds.
pub(super) struct Batch {
    pub range: Range<u64>,
    pub numbers: Vec<usize>,
}

/// Joins the batches that are at most `max_gap` apart, up to the size of a range.
pub(super) fn merge(batches: &mut Vec<Batch>, max_gap: u64) {
    batches.sort_unstable_by_key(|batch| batch.range.start);
    batches.dedup_by(|next, batch| {
        let end = batch.range.end.max(next.range.end);
        let joins = next.range.start.saturating_sub(batch.range.end) <= max_gap
            && end - batch.range.start <= RANGE_BYTES;
        if joins {
            batch.range.end = end;
            batch.numbers.append(&mut next.numbers);
        }
        joins
    });
}
