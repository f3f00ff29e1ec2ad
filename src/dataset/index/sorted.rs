//! Searches among numbers, whatever their order on the axis.

use std::cmp::Ordering;
use std::ops::Sub;

/// Each number with its position, in ascending order. None is NaN.
pub(super) struct Sorted<K>(Vec<(K, u64)>);

impl<K: Copy + PartialOrd + Sub<Output = K>> Sorted<K> {
    /// `None` is a missing label.
    pub fn new(keys: impl IntoIterator<Item = Option<K>>) -> Sorted<K> {
        let known = keys.into_iter().zip(0..).filter_map(|(key, at)| Some((key?, at)));
        let mut entries: Vec<(K, u64)> = known.collect();
        entries.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(Ordering::Equal));
        Sorted(entries)
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = K> {
        self.0.iter().map(|entry| entry.0)
    }

    /// The least number and the greatest.
    pub fn ends(&self) -> Option<(K, K)> {
        self.keys().next().zip(self.keys().next_back())
    }

    /// Whether the least number lies after the greatest on the axis.
    pub fn descends(&self) -> bool {
        self.0.first().zip(self.0.last()).is_some_and(|(least, greatest)| least.1 > greatest.1)
    }

    /// The positions of the numbers from `low` to `high`, in the axis' order. `None` is no bound.
    pub fn between(&self, low: Option<K>, high: Option<K>) -> Vec<u64> {
        let start = self.0.partition_point(|entry| low.is_some_and(|low| entry.0 < low));
        let end = self.0.partition_point(|entry| high.is_none_or(|high| entry.0 <= high));
        let mut positions: Vec<u64> = self.0[start..end.max(start)].iter().map(|it| it.1).collect();
        positions.sort_unstable();
        positions
    }

    /// The nearest number, unless `wanted` is more than half a step beyond the ends. A tie goes to the
    /// greater, as in xarray.
    pub fn nearest(&self, wanted: K) -> Option<K> {
        let above = self.0.partition_point(|entry| entry.0 < wanted);
        let key = |at: usize| self.0.get(at).map(|entry| entry.0);
        match (above.checked_sub(1).and_then(key), key(above)) {
            (_, Some(high)) if high == wanted => Some(high),
            (Some(low), Some(high)) => Some(if wanted - low < high - wanted { low } else { high }),
            (None, Some(least)) => {
                let (step, gap) = (self.keys().find(|&key| key > least)? - least, least - wanted);
                (gap <= step - gap).then_some(least)
            }
            (Some(greatest), None) => {
                let step = greatest - self.keys().rfind(|&key| key < greatest)?;
                let gap = wanted - greatest;
                (gap <= step - gap).then_some(greatest)
            }
            (None, None) => None,
        }
    }
}
