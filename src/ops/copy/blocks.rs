//! Chooses the block in which an array is rechunked: a box of whole new chunks, read at once.
//! Shards may stand for the chunks of either side.
//!
//! Wherever the edge of a block cuts a unit of decoding, that unit is decoded twice. The choice
//! minimises the bytes decoded, and then the memory.

use std::iter;

/// What keeping track of one chunk of a block takes, in bytes.
const OVERHEAD_BYTES_PER_CHUNK: u64 = 128;

/// A larger block must cut the cost to this share of a smaller one's.
const MAX_COST_RATIO: f64 = 0.99;

pub(super) struct Rechunking<'a> {
    pub shape: &'a [u64],
    pub old_chunks: &'a [u64],
    /// The axes on which no edge of an old chunk is known to meet that of a block.
    pub shifted: Vec<bool>,
    pub new_chunks: &'a [u64],
    /// The least of an old chunk that can be decoded.
    pub unit: Vec<u64>,
    pub item_bytes: u64,
    /// What asking for an old chunk costs, as a number of bytes decoded.
    pub request_bytes: u64,
}

impl Rechunking<'_> {
    /// How many new chunks a block has along each axis. It has one even if that is past `memory`.
    pub fn choose(&self, memory: u64) -> Vec<u64> {
        // Grown one axis at a time. Each costs clearly less than all that take less memory.
        let mut best = vec![vec![1; self.shape.len()]];
        for axis in 0..self.shape.len() {
            let mut grown = Vec::new();
            for block in &best {
                for count in self.counts(block, axis, memory) {
                    let mut block = block.clone();
                    block[axis] = count;
                    grown.push((self.bytes(&block), self.cost(&block), block));
                }
            }
            grown.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            grown.dedup_by(|larger, kept| larger.1 >= kept.1 * MAX_COST_RATIO);
            best = grown.into_iter().map(|(.., block)| block).collect();
        }
        best.pop().unwrap_or_default()
    }

    /// The memory that a block takes.
    pub fn bytes(&self, block: &[u64]) -> u64 {
        let values = self.lengths(block).fold(self.item_bytes, u64::saturating_mul);
        values.saturating_add(
            block.iter().copied().fold(OVERHEAD_BYTES_PER_CHUNK, u64::saturating_mul),
        )
    }

    fn lengths(&self, block: &[u64]) -> impl Iterator<Item = u64> {
        let axes = block.iter().zip(self.new_chunks).zip(self.shape);
        axes.map(|((count, &chunk), &len)| count.saturating_mul(chunk).min(len).max(1))
    }

    /// The counts that are worth trying on an axis where the block has one chunk so far.
    fn counts(&self, block: &[u64], axis: usize, memory: u64) -> Vec<u64> {
        let new = self.new_chunks[axis];
        let all = self.shape[axis].div_ceil(new).max(1);
        let max_count = (memory / self.bytes(block)).clamp(1, all);
        let geometric = iter::successors(Some(1_u64), |count| count.checked_add(count.div_ceil(6)));
        // The smallest that makes as few blocks.
        let even = |count: u64| all.div_ceil(all.div_ceil(count));
        let aligned = [self.unit[axis], self.old_chunks[axis]].map(|old| old / gcd(old, new));
        let geometric =
            geometric.take_while(|&count| count < max_count).chain([max_count]).map(even);
        let mut counts: Vec<u64> =
            geometric.chain(aligned).filter(|&count| count <= max_count).collect();
        counts.sort_unstable();
        counts.dedup();
        counts
    }

    /// The bytes decoded, and the requests, for each byte of the array.
    fn cost(&self, block: &[u64]) -> f64 {
        let per_item = |cell: &[u64]| -> f64 {
            let axes = self.lengths(block).zip(cell).zip(self.shape).zip(&self.shifted);
            axes.map(|(((step, &cell), &len), &is_shifted)| {
                touches(len.max(1), step, cell, is_shifted) / len.max(1) as f64
            })
            .product()
        };
        let unit_bytes = self.unit.iter().copied().fold(self.item_bytes, u64::saturating_mul);
        per_item(&self.unit) * unit_bytes as f64
            + per_item(self.old_chunks) * self.request_bytes as f64
    }
}

/// How many times cells are touched when an axis is read in steps.
fn touches(len: u64, step: u64, cell: u64, is_shifted: bool) -> f64 {
    let cuts = len.div_ceil(step) - 1;
    let on_edges = if is_shifted { 0 } else { cuts / (cell / gcd(cell, step)) };
    len.div_ceil(cell) as f64 + (cuts - on_edges) as f64
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(shape: &[u64], old: &[u64], unit: &[u64], new: &[u64], memory: u64) -> Vec<u64> {
        let (old_chunks, new_chunks, unit) = (old, new, unit.to_vec());
        Rechunking {
            shape,
            shifted: vec![false; shape.len()],
            old_chunks,
            new_chunks,
            unit,
            item_bytes: 4,
            request_bytes: 32 << 10,
        }
        .choose(memory)
    }

    #[test]
    fn a_block_is_no_larger_than_it_pays_to_be() {
        let of = |old: &[u64], new: &[u64]| choose(&[6400, 6400], old, old, new, 1 << 30);
        assert_eq!(of(&[100, 100], &[100, 100]), [1, 1]);
        assert_eq!(of(&[100, 100], &[200, 50]), [1, 2]);
        assert_eq!(of(&[100, 64], &[64, 64]), [25, 1]);
        assert_eq!(choose(&[], &[], &[], &[], 1), [0_u64; 0]);
        assert_eq!(choose(&[0, 9], &[1, 9], &[1, 9], &[4, 3], 1), [1, 1]);
    }

    #[test]
    fn time_steps_become_series_in_the_fewest_passes() {
        let (shape, step, series) = ([520, 721, 1440], [1, 721, 1440], [520, 16, 16]);
        // 503 of the 46 × 90 series fit, so nine passes are the fewest.
        let block = choose(&shape, &step, &step, &series, 256 << 20);
        assert_eq!(46_u64.div_ceil(block[1]) * 90_u64.div_ceil(block[2]), 9);
        // Where bands of rows are decoded by themselves, whole rows waste the least.
        assert_eq!(choose(&shape, &step, &[1, 91, 1440], &series, 256 << 20), [1, 5, 90]);
    }
}
