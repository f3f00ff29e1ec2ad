//! How chunks are gathered into shards.

use super::codecs::IndexSpec;
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ShardSpec {
    /// In items, along the array's axes.
    pub shape: Vec<u64>,
    pub index: IndexSpec,
}

impl ShardSpec {
    /// With the index that every reader takes.
    pub fn new(shape: Vec<u64>) -> ShardSpec {
        ShardSpec { shape, index: IndexSpec::default() }
    }

    /// How many chunks a shard has along each axis.
    pub fn chunk_counts(&self, chunks: &[u64]) -> Result<Vec<u64>> {
        let shape = &self.shape;
        if shape.len() != chunks.len() {
            return Err(Error::invalid(format_args!(
                "shards of {shape:?} and inner chunks of {chunks:?} differ in rank"
            )));
        }
        let pairs = || shape.iter().zip(chunks);
        if pairs().all(|(&shard, &chunk)| shard > 0 && shard.is_multiple_of(chunk)) {
            return Ok(pairs().map(|(shard, chunk)| shard / chunk).collect());
        }
        let cause = format_args!("inner chunks of {chunks:?} do not divide shards of {shape:?}");
        let fitting = pairs().map(|(&shard, &chunk)| shard.max(1).checked_next_multiple_of(chunk));
        Err(match fitting.collect::<Option<Vec<u64>>>() {
            Some(fitting) => {
                Error::invalid(cause).advise(format_args!("shards of {fitting:?} would fit"))
            }
            None => Error::invalid(cause),
        })
    }
}
