//! Chooses chunks for a caller who gave none.

/// Large enough that a request's overhead is small, and small enough to read a window quickly.
const MOST_BYTES: u64 = 4 << 20;
/// An axis that starts empty is appended to, and each append rewrites its last chunk.
const MOST_GROWING_BYTES: u64 = 1 << 20;
const MOST_GROWING_LEN: u64 = 4096;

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

#[cfg(test)]
mod tests {
    use super::choose;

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
