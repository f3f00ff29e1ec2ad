//! Chooses chunks for a caller who gave none.

/// Large enough that a request's overhead is small, and small enough to read a window quickly.
const MOST_BYTES: u64 = 4 << 20;
/// An axis that starts empty is appended to, and each append rewrites its last chunk.
const MOST_GROWING_BYTES: u64 = 1 << 20;
const MOST_GROWING_LEN: u64 = 4096;
const MOST_INNER_BYTES: u64 = 1 << 20;
const LEAST_INNER_BYTES: u64 = 4 << 10;

pub(super) fn choose(shape: &[u64], item_bytes: u64) -> Vec<u64> {
    let bytes =
        |chunks: &[u64]| chunks.iter().copied().fold(item_bytes.max(1), u64::saturating_mul);
    let mut chunks: Vec<u64> = shape.iter().map(|&len| len.max(1)).collect();
    // Of equally long axes the first is cut, which keeps rows long.
    while bytes(&chunks) > MOST_BYTES
        && let Some(longest) = chunks.iter_mut().rev().filter(|len| **len > 1).max()
    {
        *longest = longest.div_ceil(2);
    }
    while bytes(&chunks) <= MOST_GROWING_BYTES / 2
        && let Some(axis) =
            (0..shape.len()).filter(|&axis| shape[axis] == 0).min_by_key(|&axis| chunks[axis])
        && chunks[axis] < MOST_GROWING_LEN
    {
        chunks[axis] *= 2;
    }
    chunks
}

/// Chunks that divide a shard. They cost no object each, so they can be smaller.
pub(super) fn divide(shards: &[u64], item_bytes: u64) -> Vec<u64> {
    let bytes =
        |chunks: &[u64]| chunks.iter().copied().fold(item_bytes.max(1), u64::saturating_mul);
    let mut chunks: Vec<u64> = shards.iter().map(|&len| len.max(1)).collect();
    let divided =
        |len: u64| (2..=len.min(1 << 16)).find(|n| len.is_multiple_of(*n)).map(|n| len / n);
    // The axis that stays longest is cut, unless a large prime would leave only crumbs.
    while bytes(&chunks) > MOST_INNER_BYTES
        && let Some((axis, len)) = (0..chunks.len())
            .filter_map(|axis| Some((axis, divided(chunks[axis])?)))
            .filter(|&(axis, len)| bytes(&chunks) / (chunks[axis] / len) >= LEAST_INNER_BYTES)
            .rev()
            .max_by_key(|&(_, len)| len)
    {
        chunks[axis] = len;
    }
    chunks
}

#[cfg(test)]
mod tests {
    use super::{choose, divide};

    #[test]
    fn inner_chunks_divide_their_shard() {
        assert_eq!(divide(&[512, 512, 512], 2), [64, 64, 128]);
        assert_eq!(divide(&[24, 721, 1440], 4), [24, 103, 90]);
        assert_eq!(divide(&[1009, 1009], 4), [1009, 1009]);
        assert_eq!(divide(&[1009, 2003], 4), [1, 2003]);
        assert_eq!(divide(&[10, 0], 8), [10, 1]);
    }

    #[test]
    fn chunks_are_a_few_mebibytes_at_most() {
        assert_eq!(choose(&[512, 512, 512], 2), [128, 128, 128]);
        assert_eq!(choose(&[0, 721, 1440], 4), [1, 721, 1440]);
        assert_eq!(choose(&[0], 8), [4096]);
        assert_eq!(choose(&[3, 5], 8), [3, 5]);
        assert_eq!(choose(&[u64::MAX, 2], 8 << 20), [1, 1]);
        assert_eq!(choose(&[], 8), [0_u64; 0]);
    }
}
