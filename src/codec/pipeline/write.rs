//! Puts a chunk together from a slab, and encodes it.

use std::ops::Range;

use bytes::Bytes;

use super::{Pipeline, Scratch, with_scratch};
use crate::codec::blosc::{Input, Writer};
use crate::codec::chain::Form;
use crate::codec::filters::checksum;
use crate::codec::scratch::reserve;
use crate::codec::simd::{Batch, Simd, Target};
use crate::codec::vlen::{self, Bounds};
use crate::codec::walk::{ALL, Walk};
use crate::dtype::Swap;
use crate::error::Result;
use crate::selection::ChunkSelection;
use crate::slab::{Filled, Slab};
use crate::store::{ReadAt, as_uninit};

/// Between rows that are shorter than this, filling everything beats finding the gaps.
const SHORT_ROW: usize = 256;

/// A frame that may be this large is written where it will stay, since it outgrows the processor's
/// cache. Its buffer is fresh from the system, so only the pages that it fills cost anything.
const LARGE_FRAME: usize = 4 << 20;

/// The changes to one chunk.
struct Update<'a> {
    values: &'a Slab,
    walk: Walk,
    covers: bool,
    /// What is assigned after that, in order.
    later: Vec<(&'a Slab, Walk)>,
    /// What the chunk held, unless all of it is replaced.
    old: Option<&'a dyn ReadAt>,
    skip_fill: bool,
}

impl Pipeline {
    /// Encodes `old`, or else fill values, with the part's items taken from `values`. Of repeated
    /// picks the last in the slab wins.
    ///
    /// `with` gets the object to store, or `None` if `skip_fill` is set and every item equals the
    /// fill value, bit for bit. No item equals a null fill value.
    pub fn encode<R>(
        &self,
        values: &Slab,
        part: &ChunkSelection,
        old: Option<&dyn ReadAt>,
        skip_fill: bool,
        with: impl FnOnce(Option<&[u8]>) -> R,
    ) -> Result<R> {
        self.encode_all(&[(values, part)], old, skip_fill, with)
    }

    /// The same, in memory of its own.
    pub fn encode_to_bytes(
        &self,
        values: &Slab,
        part: &ChunkSelection,
        old: Option<&dyn ReadAt>,
        skip_fill: bool,
    ) -> Result<Option<Bytes>> {
        let capacity = self.blosc.as_ref().map(frame_capacity).filter(|&len| len >= LARGE_FRAME);
        let Some((capacity, size)) = capacity.zip(self.item_size) else {
            let copy = |content: &[u8]| Filled::copy_of(content).map(Bytes::from_owner);
            return self
                .encode(values, part, old, skip_fill, |content| content.map(copy))?
                .transpose();
        };
        let (update, mut frame) =
            (self.update(&[(values, part)], old, skip_fill), Filled::zeroed(capacity)?);
        let len = with_scratch(|scratch| {
            self.encode_fixed(&update, size, scratch, Some(&mut frame))
                .map(|it| it.map(<[u8]>::len))
        })?;
        Ok(len.map(|len| Bytes::from_owner(frame).slice(..len)))
    }

    /// Like [`encode`](Self::encode) for several assignments, in order. There is at least one.
    pub fn encode_all<R>(
        &self,
        assignments: &[(&Slab, &ChunkSelection)],
        old: Option<&dyn ReadAt>,
        skip_fill: bool,
        with: impl FnOnce(Option<&[u8]>) -> R,
    ) -> Result<R> {
        let update = self.update(assignments, old, skip_fill);
        with_scratch(|scratch| match self.item_size {
            Some(size) => self.encode_fixed(&update, size, scratch, None).map(with),
            None => match self.frame_variable(&update, scratch)? {
                Some(chunk) => {
                    Ok(with(Some(self.chain.encode(&chunk, &mut scratch.codecs.chain)?)))
                }
                None => Ok(with(None)),
            },
        })
    }

    fn update<'a>(
        &self,
        assignments: &[(&'a Slab, &ChunkSelection)],
        old: Option<&'a dyn ReadAt>,
        skip_fill: bool,
    ) -> Update<'a> {
        let (values, part) = assignments[0];
        let later = assignments[1..].iter().map(|&(values, at)| (values, self.walk(at))).collect();
        let covers = part.distinct() == self.chunk_items;
        let (old, skip_fill) = (old.filter(|_| !covers), skip_fill && !self.fill.is_null());
        Update { values, walk: self.walk(part), covers, later, old, skip_fill }
    }

    /// A Blosc frame goes to `frame`, if there is one.
    fn encode_fixed<'a>(
        &self,
        update: &Update<'a>,
        size: usize,
        scratch: &'a mut Scratch,
        frame: Option<&'a mut [u8]>,
    ) -> Result<Option<&'a [u8]>> {
        let Scratch { stored, chunk, codecs } = scratch;
        let (len, walk, values) = (self.whole_len(size)?, &update.walk, update.values.as_bytes());
        let gather =
            |bytes, shuffled, out: &mut [u8]| gather(values, walk, size, bytes, shuffled, out);
        let is_skipped = |items: &[u8]| update.skip_fill && self.fill.matches(items);
        let as_in_slab =
            update.covers && update.later.is_empty() && matches!(self.swap, Swap::None);
        let gathers = self.blosc.as_ref().is_some_and(|writer| writer.gathers(size));

        let items = if as_in_slab && let Some(run) = walk.as_run() {
            let items = &values[run.start * size..run.end * size];
            if is_skipped(items) {
                return Ok(None);
            }
            Some(items)
        } else if as_in_slab && gathers && !update.skip_fill && !walk.transposes() {
            // Each block is shuffled as it is gathered, so the chunk never exists as such.
            None
        } else {
            let items = chunk.take(len)?;
            match update.old {
                Some(old) => self.decode_fixed(old, size, items, stored, codecs)?,
                None if update.covers => {}
                None => self.fill_around(walk, size, items),
            }
            gather(0..len, false, items);
            for (values, walk) in &update.later {
                self::gather(values.as_bytes(), walk, size, 0..len, false, items);
            }
            if is_skipped(items) {
                return Ok(None);
            }
            Simd::detect().swap(items, &self.swap);
            Some(&*items)
        };
        let Some(writer) = &self.blosc else {
            return items.map(|items| self.chain.encode(items, &mut codecs.chain)).transpose();
        };
        let input = items.map_or(Input::Gathered(&gather), Input::Bytes);
        let out = frame.map_or_else(|| stored.take(frame_capacity(writer)), Ok)?;
        let mut len = writer.write(input, &mut out[..writer.max_len()], &mut codecs.blosc)?;
        if let Form::CheckedBlosc(algorithm) = self.form {
            let sum = checksum::compute(algorithm, &out[..len]).to_le_bytes();
            out[len..][..sum.len()].copy_from_slice(&sum);
            len += sum.len();
        }
        Ok(Some(&out[..len]))
    }

    /// Gives the fill value to the items that `walk` leaves out.
    fn fill_around(&self, walk: &Walk, size: usize, items: &mut [u8]) {
        let mut at = 0;
        if walk.run_len() * size >= SHORT_ROW {
            for covered in walk.stretches(ALL, 0, usize::MAX) {
                self.fill.write(as_uninit(&mut items[at..covered.start * size]));
                at = covered.end * size;
            }
        }
        self.fill.write(as_uninit(&mut items[at..]));
    }

    /// The new chunk of variable-length items, or `None` if it is to be skipped.
    fn frame_variable(&self, update: &Update, scratch: &mut Scratch) -> Result<Option<Vec<u8>>> {
        let merge = |old: Option<(&[u8], &Bounds)>| {
            let fill = self.fill.item();
            let unchanged = |index| old.map_or(fill, |(bytes, bounds)| bounds.item(bytes, index));
            let mut items = Vec::new();
            reserve(&mut items, self.chunk_items)?;
            items.extend((0..self.chunk_items).map(unchanged));
            let later = update.later.iter().map(|(values, walk)| (*values, walk));
            for (values, walk) in [(update.values, &update.walk)].into_iter().chain(later) {
                walk.batches(ALL, |batch| {
                    batch.pairs().for_each(|(index, at)| items[index] = values.item(at));
                });
            }
            let is_skipped = update.skip_fill && items.iter().all(|&item| item == fill);
            (!is_skipped).then(|| vlen::frame(&items)).transpose()
        };
        let Some(old) = update.old else { return merge(None) };
        let Scratch { stored, codecs, .. } = scratch;
        self.with_variable(old, None, stored, &mut codecs.chain, |bytes, bounds| {
            merge(Some((bytes, &bounds)))
        })
    }
}

fn frame_capacity(writer: &Writer) -> usize {
    writer.max_len() + checksum::LEN
}

/// Copies the slab's items that belong in `bytes` of the chunk to `out`, as planes if `shuffled`.
fn gather(
    values: &[u8],
    walk: &Walk,
    size: usize,
    bytes: Range<usize>,
    shuffled: bool,
    out: &mut [u8],
) {
    let (simd, first) = (Simd::detect(), bytes.start / size);
    walk.batches(first..bytes.end / size, |batch| {
        let batch = Batch { from: batch.from - first, ..batch }.reversed();
        if shuffled {
            simd.deinterleave(values, out, batch, size);
        } else {
            simd.copy(values, &mut Target::new(out), batch, size);
        }
    });
}
