//! The framing of `vlen-utf8` and `vlen-bytes`: a count, then each item's length and bytes.

use std::ops::Range;

use super::scratch::reserve;
use super::streams::Size;
use super::walk::{ALL, Walk};
use crate::error::{Error, Result};
use crate::slab::Filled;

/// The bytes in a count or a length.
pub(super) const PREFIX: usize = 4;

/// Stands for an item of a `json2` chunk that is no string. It is not UTF-8, so no string equals it.
pub(super) const NO_STRING: &[u8] = b"\xffjson2";

/// Where each item of a chunk starts, and then where the last one ends.
pub(super) struct Bounds(Vec<usize>);

impl Bounds {
    /// Checks that `chunk` holds exactly `count` items.
    pub fn find(chunk: &[u8], count: usize) -> Result<Bounds> {
        let number_at =
            |at: usize| Some(u32::from_le_bytes(*chunk.get(at..)?.first_chunk()?) as usize);
        let stated = number_at(0).ok_or_else(|| damaged("it is too short to hold a count"))?;
        if stated != count {
            return Err(damaged(format_args!("it counts {stated} items, but a chunk has {count}")));
        }
        let (mut bounds, mut at) = (Vec::new(), PREFIX);
        reserve(&mut bounds, count.min(chunk.len() / PREFIX) + 1)?;
        bounds.push(at);
        for index in 0..count {
            at = number_at(at)
                .and_then(|len| len.checked_add(at + PREFIX))
                .filter(|&end| end <= chunk.len())
                .ok_or_else(|| {
                    damaged(format_args!("it is truncated in item {index} of {count}"))
                })?;
            bounds.push(at);
        }
        match chunk.len() - at {
            0 => Ok(Bounds(bounds)),
            extra => Err(damaged(format_args!("{extra} bytes follow its last item"))),
        }
    }

    pub fn item<'a>(&self, chunk: &'a [u8], index: usize) -> &'a [u8] {
        &chunk[self.0[index] + PREFIX..self.0[index + 1]]
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("damaged vlen chunk: {cause}"))
}

/// Frames the items of a chunk.
pub(super) fn frame(items: &[&[u8]]) -> Result<Vec<u8>> {
    let len = items.iter().fold(PREFIX, |len, item| len.saturating_add(PREFIX + item.len()));
    if len > Size::LIMIT {
        let cause = format_args!("the chunk would hold {len} bytes, past the limit of 2 GiB");
        return Err(Error::too_large(cause).advise("use smaller chunks"));
    }
    let mut chunk = Vec::new();
    reserve(&mut chunk, len)?;
    chunk.extend((items.len() as u32).to_le_bytes());
    items.iter().for_each(|item| append_item(&mut chunk, item));
    Ok(chunk)
}

fn append_item(bytes: &mut Vec<u8>, item: &[u8]) {
    bytes.extend((item.len() as u32).to_le_bytes());
    bytes.extend_from_slice(item);
}

/// Copies of the items that a read takes from one chunk, each after its length as in a slab.
pub(super) struct Picked {
    bytes: Vec<u8>,
    /// Items that are neighbours in the slab: the place of the first, and where they lie in `bytes`.
    runs: Vec<(usize, Range<usize>)>,
}

/// Where a read takes items from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Chunk(&'a [u8], &'a Bounds),
    /// Every item is this one.
    Fill(&'a [u8]),
}

impl Picked {
    pub fn new(walk: &Walk, source: Source, is_text: bool) -> Result<Picked> {
        let mut picked = Picked { bytes: Vec::new(), runs: Vec::new() };
        walk.try_batches(ALL, |batch| match batch.inner.is_run() {
            true => batch.rows().try_for_each(|(item, place)| {
                picked.push(source, item..item + batch.inner.count, place, is_text)
            }),
            false => (batch.pairs())
                .try_for_each(|(item, place)| picked.push(source, item..item + 1, place, is_text)),
        })?;
        Ok(picked)
    }

    fn push(
        &mut self,
        source: Source,
        items: Range<usize>,
        place: usize,
        is_text: bool,
    ) -> Result<()> {
        let start = self.bytes.len();
        match source {
            Source::Chunk(chunk, bounds) => {
                let framed = &chunk[bounds.0[items.start]..bounds.0[items.end]];
                if is_text && !framed.is_ascii() {
                    items
                        .clone()
                        .try_for_each(|index| check_text(index, bounds.item(chunk, index)))?;
                }
                reserve(&mut self.bytes, framed.len())?;
                self.bytes.extend_from_slice(framed);
            }
            Source::Fill(item) => {
                reserve(&mut self.bytes, items.len().saturating_mul(PREFIX + item.len()))?;
                items.for_each(|_| append_item(&mut self.bytes, item));
            }
        }
        reserve(&mut self.runs, 1)?;
        self.runs.push((place, start..self.bytes.len()));
        Ok(())
    }

    /// Each item, with its place in the slab.
    pub fn items(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.runs.iter().flat_map(|(first, range)| {
            let mut rest = &self.bytes[range.clone()];
            (*first..).map_while(move |place| {
                let (len, after) = rest.split_first_chunk::<PREFIX>()?;
                let item;
                (item, rest) = after.split_at(u32::from_le_bytes(*len) as usize);
                Some((place, item))
            })
        })
    }

    /// The bytes of a slab whose places these fill, each once.
    pub fn join(all: &[Picked]) -> Result<Filled> {
        let mut runs = Vec::new();
        reserve(&mut runs, all.iter().map(|picked| picked.runs.len()).sum())?;
        for Picked { bytes, runs: own } in all {
            runs.extend(own.iter().map(|(place, range)| (*place, &bytes[range.clone()])));
        }
        runs.sort_unstable_by_key(|&(place, _)| place);
        let mut joined = Filled::zeroed(all.iter().map(|picked| picked.bytes.len()).sum())?;
        runs.into_iter().fold(0, |at, (_, run)| {
            joined[at..at + run.len()].copy_from_slice(run);
            at + run.len()
        });
        Ok(joined)
    }
}

fn check_text(index: usize, item: &[u8]) -> Result<()> {
    str::from_utf8(item).map(drop).map_err(|cause| match item {
        NO_STRING => Error::unsupported(format_args!(
            "json2: item {index} is no string, and only strings can be read"
        )),
        _ => damaged(format_args!("item {index} is not UTF-8 ({cause})")),
    })
}
