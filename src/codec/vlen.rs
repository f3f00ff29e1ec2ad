//! The framing of `vlen-utf8` and `vlen-bytes`: a count, then each item's length and bytes.

use std::ops::Range;

use super::scratch::reserve;
use super::streams::Size;
use super::walk::{ALL, Walk};
use crate::error::{Error, Result};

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
    for item in items {
        chunk.extend((item.len() as u32).to_le_bytes());
        chunk.extend_from_slice(item);
    }
    Ok(chunk)
}

/// Copies of the items that a read takes from one chunk, with their places in the slab.
pub(super) struct Picked {
    bytes: Vec<u8>,
    items: Vec<(usize, Range<usize>)>,
}

impl Picked {
    pub fn new<'a>(walk: &Walk, item: impl Fn(usize) -> &'a [u8], is_text: bool) -> Result<Picked> {
        let (mut bytes, mut items) = (Vec::new(), Vec::new());
        reserve(&mut items, walk.len())?;
        walk.try_batches(ALL, |batch| {
            batch.pairs().try_for_each(|(index, slab_index)| {
                let item = item(index);
                if is_text && let Err(cause) = str::from_utf8(item) {
                    return Err(match item {
                        NO_STRING => Error::unsupported(format_args!(
                            "json2: item {index} is no string, and only strings can be read"
                        )),
                        _ => damaged(format_args!("item {index} is not UTF-8 ({cause})")),
                    });
                }
                reserve(&mut bytes, item.len())?;
                items.push((slab_index, bytes.len()..bytes.len() + item.len()));
                bytes.extend_from_slice(item);
                Ok(())
            })
        })?;
        Ok(Picked { bytes, items })
    }

    pub fn items(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.items.iter().map(|(slab_index, range)| (*slab_index, &self.bytes[range.clone()]))
    }
}
