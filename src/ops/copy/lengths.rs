//! Chooses the new chunks and shards of an array, from the lengths that the caller gave.

use std::collections::BTreeSet;

use crate::dtype::{Index, IntoShape};
use crate::error::{Error, Result};
use crate::handles::Array;
use crate::store::split;

/// The length that stands for a whole axis.
const WHOLE: i128 = -1;

/// Larger divisors are found only as the partners of smaller ones.
const MAX_DIVISOR: u64 = 1 << 20;

/// The lengths of chunks or of shards, as the caller gave them.
#[derive(Clone, Debug)]
pub(super) enum Lengths {
    /// For the arrays of that rank.
    ByAxis(Vec<i128>),
    /// For the arrays with those dimensions.
    ByName(Vec<(String, i128)>),
}

/// What is asked of one axis.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Length {
    Unchanged,
    Whole,
    Exactly(u64),
}

impl Lengths {
    pub fn by_axis(lengths: impl IntoShape) -> Lengths {
        Lengths::ByAxis(lengths.lengths().iter().map(|&len| integer(len)).collect())
    }

    pub fn by_name(lengths: impl IntoIterator<Item = (impl Into<String>, impl Index)>) -> Lengths {
        Lengths::ByName(
            lengths.into_iter().map(|(name, len)| (name.into(), integer(len))).collect(),
        )
    }

    /// Refuses lengths that are no lengths, or that fit no array.
    pub fn check(&self, what: &str, arrays: &[Array]) -> Result<()> {
        let mut lengths = match self {
            Lengths::ByAxis(lengths) => lengths.clone(),
            Lengths::ByName(named) => named.iter().map(|&(_, len)| len).collect(),
        };
        if let Some(len) = lengths.iter_mut().find(|len| **len < 1 && **len != WHOLE) {
            let problem = format!("{what} must be at least 1, or -1 for a whole axis, not {len}");
            return Err(Error::invalid(problem));
        }
        let ranks: BTreeSet<usize> = arrays.iter().map(|array| array.shape().len()).collect();
        let names = arrays.iter().filter_map(Array::dimension_names).flatten();
        let names: BTreeSet<String> = names.filter(|name| !name.is_empty()).collect();
        let problem = match self {
            Lengths::ByAxis(_) => (!ranks.contains(&lengths.len())).then(|| {
                let (rank, ranks) = (lengths.len(), Vec::from_iter(ranks));
                format!(
                    "the {what} {lengths:?} have rank {rank}, which fits no array of the source \
                     (ranks {ranks:?})"
                )
            }),
            Lengths::ByName(named) => {
                named.iter().find(|(name, _)| !names.contains(name)).map(|(name, _)| {
                    let names = Vec::from_iter(&names);
                    format!("the {what} name the dimension {name:?}, but the source has {names:?}")
                })
            }
        };
        problem.map_or(Ok(()), |problem| Err(Error::invalid(problem)))
    }

    /// What they ask of each axis of an array, if anything.
    pub fn of(&self, array: &Array) -> Option<Vec<Length>> {
        let length = |&len: &i128| u64::try_from(len).map_or(Length::Whole, Length::Exactly);
        match self {
            Lengths::ByAxis(lengths) => {
                (lengths.len() == array.shape().len()).then(|| lengths.iter().map(length).collect())
            }
            Lengths::ByName(named) => {
                let asked = |dimension: &String| {
                    let found = named.iter().rfind(|(name, _)| name == dimension);
                    found.map_or(Length::Unchanged, |(_, len)| length(len))
                };
                let asked: Vec<Length> = array.dimension_names()?.iter().map(asked).collect();
                asked.iter().any(|&len| len != Length::Unchanged).then_some(asked)
            }
        }
    }

    /// Whether they reach a member of a group only because it is the coordinate of a named dimension.
    pub fn name_coordinate(&self, path: &str, array: &Array) -> bool {
        matches!(self, Lengths::ByName(_))
            && array.dimension_names().is_some_and(|names| names == [split(path).1])
    }
}

fn integer(len: impl Index) -> i128 {
    len.to_i128()
}

impl Length {
    pub fn or(self, whole: u64, unchanged: u64) -> u64 {
        match self {
            Length::Unchanged => unchanged,
            Length::Whole => whole.max(1),
            Length::Exactly(len) => len,
        }
    }
}

/// The divisor of `shard` that differs from `chunk` by the least factor.
pub(super) fn nearest_divisor(shard: u64, chunk: u64) -> u64 {
    if shard.is_multiple_of(chunk) {
        return chunk;
    }
    let small = (1..=shard.isqrt().min(MAX_DIVISOR)).filter(|&len| shard.is_multiple_of(len));
    let factor = |&len: &u64| len.max(chunk) as f64 / len.min(chunk) as f64;
    let divisors = small.flat_map(|len| [len, shard / len]);
    divisors.min_by(|a, b| factor(a).total_cmp(&factor(b))).unwrap_or(shard)
}

/// Shards for new chunks, as like the old shards as they can be in shape and in size.
pub(super) fn refit(shards: &[u64], chunks: &[u64]) -> Vec<u64> {
    let items = |lens: &[u64]| lens.iter().copied().fold(1, u64::saturating_mul);
    let mut counts: Vec<u64> =
        shards.iter().zip(chunks).map(|(len, &by)| len.div_ceil(by)).collect();
    while items(&counts).saturating_mul(items(chunks)) / 2 > items(shards)
        && let Some(count) = counts.iter_mut().rev().filter(|count| **count > 1).max()
    {
        *count = count.div_ceil(2);
    }
    counts.iter().zip(chunks).map(|(count, &chunk)| count.saturating_mul(chunk)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_change_as_little_as_a_shard_allows() {
        let pairs = [(96, 24), (100, 24), (100, 7), (101, 64), (101, 3), (10, 500)];
        assert_eq!(
            pairs.map(|(shard, chunk)| nearest_divisor(shard, chunk)),
            [24, 25, 5, 101, 1, 10]
        );
    }

    #[test]
    fn shards_keep_about_their_size() {
        assert_eq!(refit(&[100, 64], &[10, 64]), [100, 64]);
        assert_eq!(refit(&[100, 64], &[30, 10]), [120, 70]);
        assert_eq!(refit(&[100, 721, 1440], &[8760, 16, 16]), [8760, 96, 192]);
        assert_eq!(refit(&[4], &[100]), [100]);
    }
}
