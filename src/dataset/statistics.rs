//! The count, the extremes and the mean of a selection of any size.

use std::sync::{Arc, OnceLock};

use futures::TryStreamExt;

use super::cf::{BATCH, Encoding, SECOND, is_float, is_integer, nanos_in};
use super::query::Query;
use super::variable::Variable;
use crate::dtype::{ByteOrder, DataType};
use crate::engine::on_threads;
use crate::error::{Error, Result};
use crate::handles::Node;
use crate::selection::{Line, Region};
use crate::slab::Slab;

/// What [`Variable::statistics`] found. Dates count as seconds since 1970, and durations as seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Statistics {
    summary: Summary,
    extremes: Option<Slab>,
}

impl Statistics {
    /// How many values are not missing.
    pub fn count(&self) -> u64 {
        self.summary.count
    }

    /// How many values are missing.
    pub fn missing(&self) -> u64 {
        self.summary.missing
    }

    /// The least value, if there is any.
    pub fn min(&self) -> Option<f64> {
        self.summary.extremes.as_ref().map(|[least, _]| least.number)
    }

    /// The greatest value, if there is any.
    pub fn max(&self) -> Option<f64> {
        self.summary.extremes.as_ref().map(|[_, greatest]| greatest.number)
    }

    /// The mean of the values that are not missing, if there is any.
    pub fn mean(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.summary.sum / self.count() as f64)
    }

    /// The least and the greatest value in the type that a read gives, so that neither is rounded.
    pub fn extremes(&self) -> Option<&Slab> {
        self.extremes.as_ref()
    }
}

impl Variable {
    /// The statistics of the physical values in a selection of any size. They take bounded memory, and
    /// each chunk is fetched once.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless the values are real numbers, booleans or
    /// times. Otherwise as for [`read`](Variable::read).
    pub async fn statistics(&self, query: impl Into<Query>) -> Result<Statistics> {
        let (encoding, data_type) = (self.encoding()?, self.data_type()?);
        let is_time = matches!(data_type, DataType::DateTime(_) | DataType::TimeDelta(_));
        if !(is_time
            || is_float(&data_type)
            || is_integer(&data_type)
            || data_type == DataType::Bool)
        {
            let cause = format_args!("{data_type} values have no least, greatest or mean");
            return Err(Error::mismatch(cause).at(self.url()));
        }
        let region = in_stored_order(self.region(&query.into()).await?);
        // The chunks of an array that is moved meanwhile would pass for absent ones.
        let node = Node::from(self.array());
        let watched = vec![(node.path().to_owned(), Some(self.array().current()))];
        let presence = node.catalog().presence(watched).await?;
        let (mut blocks, mut summary) =
            (self.array().read_blocks(region.to_selection()), Summary::default());
        while let Some((_, block)) = blocks.try_next().await? {
            let batches = self.summarize(encoding, block).await.map_err(|it| it.at(self.url()))?;
            batches.iter().filter_map(OnceLock::get).for_each(|batch| summary.add(batch));
        }
        presence.check().await?;
        let decode = |[least, greatest]: &[Extreme; 2]| {
            let items = [&least.stored[..], &greatest.stored].concat();
            let stored = self.stored().metadata.descr.data_type.clone();
            encoding.decode(Slab::from_bytes(stored, [2], ByteOrder::Little, items)?)
        };
        Ok(Statistics { extremes: summary.extremes.as_ref().map(decode).transpose()?, summary })
    }

    /// Each batch is decoded and summed while it is in the processor's cache.
    async fn summarize(
        &self,
        encoding: &Arc<Encoding>,
        block: Slab,
    ) -> Result<Arc<[OnceLock<Summary>]>> {
        let batches: Arc<[_]> = (0..block.len().div_ceil(BATCH)).map(|_| OnceLock::new()).collect();
        let (encoding, results, len) = (encoding.clone(), batches.clone(), block.len());
        let (data_type, bytes) = (block.data_type().clone(), block.into_bytes());
        on_threads(self.stored().client.engine()?.pool(), batches.len(), move |number| {
            let (start, size) = (number * BATCH, bytes.len() / len);
            let count = BATCH.min(len - start);
            let items = bytes.slice(start * size..(start + count) * size);
            let stored = Slab::from_bytes(data_type.clone(), [count], ByteOrder::Little, items)?;
            _ = results[number].set(Summary::of(&stored, &encoding.decode(stored.clone())?)?);
            Ok(())
        })
        .await?;
        Ok(batches)
    }
}

/// The same elements with each list sorted, so that none comes back to a chunk.
fn in_stored_order(mut region: Region) -> Region {
    if let Region::Grid(lines) = &mut region {
        for line in lines {
            if let Line::Listed(positions) = line {
                Arc::make_mut(positions).sort_unstable();
            }
        }
    }
    region
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Summary {
    count: u64,
    missing: u64,
    sum: f64,
    extremes: Option<[Extreme; 2]>,
}

/// Ordered by its number, and where that is rounded, by the integer.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
struct Extreme {
    number: f64,
    exact: i128,
    stored: Vec<u8>,
}

impl Summary {
    fn of(stored: &Slab, decoded: &Slab) -> Result<Summary> {
        Ok(match decoded.data_type() {
            DataType::DateTime(_) | DataType::TimeDelta(_) => {
                let seconds = |time: i128| (time as f64 / SECOND as f64, time);
                Summary::scan(stored, nanos_in(decoded)?.into_iter(), seconds)
            }
            DataType::Int64 | DataType::UInt64 => {
                Summary::scan(stored, decoded.integers()?.into_iter().map(Some), |it| {
                    (it as f64, it)
                })
            }
            _ => {
                let numbers = decoded.cast(DataType::Float64)?;
                let known =
                    numbers.as_slice::<f64>()?.iter().map(|&it| (!it.is_nan()).then_some(it));
                Summary::scan(stored, known, |it| (it, 0))
            }
        })
    }

    /// `measure` gives a value's number, and its integer if it has one.
    fn scan<T: Copy + PartialOrd>(
        stored: &Slab,
        values: impl Iterator<Item = Option<T>>,
        measure: impl Fn(T) -> (f64, i128),
    ) -> Summary {
        let mut known = values.enumerate().filter_map(|(at, value)| Some((at, value?)));
        let mut summary = Summary::default();
        if let Some(first) = known.next() {
            let (mut least, mut greatest, mut count, mut sum) =
                (first, first, 1, measure(first.1).0);
            for next in known {
                least = if next.1 < least.1 { next } else { least };
                greatest = if next.1 > greatest.1 { next } else { greatest };
                (count, sum) = (count + 1, sum + measure(next.1).0);
            }
            let extremes = [least, greatest].map(|(at, value)| {
                let (number, exact) = measure(value);
                Extreme { number, exact, stored: stored.item(at).to_vec() }
            });
            summary = Summary { count, missing: 0, sum, extremes: Some(extremes) };
        }
        Summary { missing: stored.len() as u64 - summary.count, ..summary }
    }

    fn add(&mut self, other: &Summary) {
        self.count += other.count;
        self.missing += other.missing;
        self.sum += other.sum;
        let Some(theirs) = &other.extremes else { return };
        let [least, greatest] = self.extremes.get_or_insert_with(|| theirs.clone());
        if theirs[0] < *least {
            least.clone_from(&theirs[0]);
        }
        if theirs[1] > *greatest {
            greatest.clone_from(&theirs[1]);
        }
    }
}
