//! The codecs that rearrange a chunk in the middle of its chain: shards within what is read and
//! written as one chunk, and transpositions after a filter.

use std::ops::Range;

use super::{Pipeline, Scratch, with_scratch};
use crate::codec::chain::ShapedCodec;
use crate::codec::scratch::reserve;
use crate::codec::shard::{ShardIndex, ShardLayout};
use crate::codec::simd::{Batch, Simd, Target};
use crate::codec::sink::Sink;
use crate::codec::streams::{Size, sized};
use crate::codec::vlen::{self, Bounds, Picked, Source};
use crate::codec::walk::{ALL, Walk};
use crate::dtype::{DataType, Descr, Swap};
use crate::error::{Error, Result};
use crate::metadata::{ArrayMetadata, AxisOrder, Codec, CodecKind, Flow, ShardSpec, Sharding};
use crate::selection::{ChunkSelection, Picks, Span};
use crate::slab::{Filled, Slab};

impl Pipeline {
    /// Makes `codec` ready for a chunk that reaches it with `shape`, and moves that on.
    pub(super) fn shaped_codec(
        array: &ArrayMetadata,
        codec: &Codec,
        flow: &Flow,
        shape: &mut Vec<u64>,
    ) -> Result<Box<dyn ShapedCodec>> {
        // Another codec may have been put first, in an array that was made like one with this.
        let gives_bytes = |codec: &&Codec| !codec.takes_items() || codec.0 == CodecKind::PackBits;
        let mut before = array.codecs.iter().take_while(|other| !std::ptr::eq(*other, codec));
        if let Some(other) = before.find(gives_bytes) {
            return Err(Error::unsupported(format_args!(
                "it cannot come after {:?}",
                other.name()
            )));
        }
        match (&codec.0, &flow.items) {
            (CodecKind::Sharding(sharding), items) => {
                let items = items.as_ref().unwrap_or(&array.descr);
                if items.swap() != Swap::None {
                    return Err(Error::unsupported("it has a byte order of its own"));
                }
                Ok(Box::new(NestedShard::new(sharding, items, array.fill.as_ref(), shape)?))
            }
            (CodecKind::Transpose(order), Some(_)) => {
                order.check_rank(shape.len())?;
                let lengths = to_lengths(shape);
                let whole = block(&lengths, &vec![0; shape.len()], &lengths);
                *shape = order.to_stored(shape);
                let walk = Walk::new(&whole, &lengths, order);
                Ok(Box::new(Transposition { walk, item_size: flow.item_size }))
            }
            _ => Err(codec.unsupported()),
        }
    }
}

/// The pipeline has checked that a whole chunk fits in memory.
fn to_lengths(shape: &[u64]) -> Vec<usize> {
    shape.iter().map(|&len| len as usize).collect()
}

/// All of an inner chunk, paired with its items in a C-order block of `shape`.
fn block(inner: &[usize], coords: &[u64], shape: &[usize]) -> ChunkSelection {
    let span = |(axis, &count): (usize, &usize)| Span {
        picks: Picks::Strided {
            start: 0,
            step: 1,
            count,
            slab_start: coords[axis] as usize * count,
        },
        slab_stride: shape[axis + 1..].iter().product(),
    };
    ChunkSelection::Grid(inner.iter().enumerate().map(span).collect())
}

struct Transposition {
    /// From the stored items to the decoded ones.
    walk: Walk,
    item_size: usize,
}

impl Transposition {
    fn run(&self, src: &[u8], out: &mut Vec<u8>, direction: fn(Batch) -> Batch) -> Result<usize> {
        Size::Exact(self.walk.len() * self.item_size).check(src.len())?;
        let (simd, mut target) = (Simd::detect(), Target::new(sized(out, src.len())?));
        self.walk
            .batches(ALL, |batch| simd.copy(src, &mut target, direction(batch), self.item_size));
        Ok(src.len())
    }
}

impl ShapedCodec for Transposition {
    fn stored_size(&self, decoded: Size) -> Size {
        decoded
    }

    fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    fn decode(&self, src: &[u8], _: Option<&Walk>, out: &mut Vec<u8>) -> Result<usize> {
        self.run(src, out, |batch| batch)
    }

    fn encode(&self, src: &[u8], out: &mut Vec<u8>) -> Result<usize> {
        self.run(src, out, Batch::reversed)
    }
}

/// A shard whose decoded side is its items in C order: little-endian, or in `vlen` framing.
struct NestedShard {
    inner: Pipeline,
    layout: ShardLayout,
    shape: Vec<usize>,
}

impl NestedShard {
    fn new(
        sharding: &Sharding,
        items: &Descr,
        fill: Option<&Slab>,
        shape: &[u64],
    ) -> Result<NestedShard> {
        let Sharding { chunks, order, byte_order, codecs, index } = sharding.clone();
        let layout = ShardLayout::new(&ShardSpec { shape: shape.to_vec(), index }, &chunks)?;
        let mut inner =
            ArrayMetadata::new(shape.to_vec(), chunks, items.with_byte_order(byte_order));
        // As in zarr-python, a filter before the shard leaves the fill value as it is.
        let fill = fill.map(|fill| fill.clone().cast(items.data_type.clone())).transpose();
        inner.fill = fill.map_err(|error| error.context("the fill value"))?;
        (inner.order, inner.codecs) = (order, codecs);
        Ok(NestedShard { inner: Pipeline::new(&inner)?, layout, shape: to_lengths(shape) })
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn part(&self, slot: usize) -> ChunkSelection {
        block(&self.inner.chunk_shape, &self.layout.coords(slot), &self.shape)
    }

    /// Calls `visit` for each inner chunk that has wanted items, with its bytes unless it is absent.
    fn each_chunk(
        &self,
        (src, index): (&[u8], &ShardIndex),
        wanted: Option<&Walk>,
        mut visit: impl FnMut(&Walk, Option<&[u8]>, &mut Scratch) -> Result<()>,
    ) -> Result<()> {
        let wanted = wanted.filter(|wanted| wanted.run_len() < self.len());
        with_scratch(|scratch| {
            for slot in 0..self.layout.len() {
                let part = self.part(slot);
                if wanted.is_none_or(|wanted| self.overlaps(&part, wanted)) {
                    let stored = index.get(slot)?.map(|range| bytes_at(src, range));
                    visit(&self.inner.walk(&part), stored, scratch).map_err(|error| {
                        error.context(format_args!("inner chunk {:?}", self.layout.coords(slot)))
                    })?;
                }
            }
            Ok(())
        })
    }

    fn overlaps(&self, part: &ChunkSelection, wanted: &Walk) -> bool {
        let is_wanted = |(start, len)| wanted.first_in(start..start + len).is_some();
        let mut found = false;
        Walk::new(part, &self.inner.chunk_shape, &AxisOrder::C)
            .batches(ALL, |batch| found = found || batch.target_runs().any(is_wanted));
        found
    }

    fn decode_variable(
        &self,
        shard: (&[u8], &ShardIndex),
        wanted: Option<&Walk>,
    ) -> Result<Vec<u8>> {
        let (mut picked, mut total) = (Vec::new(), 0);
        self.each_chunk(shard, wanted, |walk, stored, Scratch { stored: buffer, codecs, .. }| {
            let Some(stored) = stored else { return Ok(()) };
            self.inner.with_variable(&stored, None, buffer, &mut codecs.chain, |bytes, bounds| {
                // Entries may overlap, so a small shard could decode to any size.
                total += bytes.len();
                Size::AtMost(Size::LIMIT).check(total)?;
                reserve(&mut picked, 1)?;
                picked.push(Picked::new(walk, Source::Chunk(bytes, &bounds), false)?);
                Ok(())
            })
        })?;
        let mut items = Vec::new();
        reserve(&mut items, self.len())?;
        items.resize(self.len(), self.inner.fill.item());
        picked.iter().flat_map(Picked::items).for_each(|(index, item)| items[index] = item);
        vlen::frame(&items)
    }

    /// The decoded side as a slab of plain bytes, which spares a second check of the items.
    fn values(&self, src: &[u8]) -> Result<Slab> {
        let (len, shape) = (self.len(), vec![self.len() as u64]);
        if let Some(size) = self.inner.item_size {
            return Slab::from_filled(DataType::Raw(size), shape, Filled::copy_of(src)?);
        }
        let bounds = Bounds::find(src, len)?;
        Slab::from_items(DataType::Bytes, shape, (0..len).map(|index| bounds.item(src, index)))
    }
}

/// A range that the layout or the index has checked against the shard's size.
fn bytes_at(shard: &[u8], range: Range<u64>) -> &[u8] {
    &shard[range.start as usize..range.end as usize]
}

impl ShapedCodec for NestedShard {
    /// A shard may have any amount of unused bytes.
    fn stored_size(&self, _: Size) -> Size {
        Size::AtMost(Size::LIMIT)
    }

    fn check_writable(&self) -> Result<()> {
        self.inner.check_writable()
    }

    fn decode(&self, src: &[u8], wanted: Option<&Walk>, out: &mut Vec<u8>) -> Result<usize> {
        let (inner, shard_size) = (&self.inner, src.len() as u64);
        let index = bytes_at(src, self.layout.index_range(shard_size)?);
        let shard = (src, &self.layout.decode_index(index, shard_size)?);
        let Some(size) = inner.item_size else {
            *out = self.decode_variable(shard, wanted)?;
            return Ok(out.len());
        };
        let items = sized(out, self.len() * size)?;
        self.each_chunk(shard, wanted, |walk, stored, Scratch { stored: buffer, codecs, .. }| {
            let sink = &mut Sink::new(Target::new(items), size, &inner.swap, None);
            match stored {
                Some(stored) => inner.read_fixed(&stored, walk, size, sink, buffer, codecs)?,
                None => sink.fill(walk, &inner.fill),
            }
            Ok(())
        })?;
        Ok(items.len())
    }

    fn encode(&self, src: &[u8], out: &mut Vec<u8>) -> Result<usize> {
        let (values, layout) = (self.values(src)?, &self.layout);
        let append = |out: &mut Vec<u8>, bytes: &[u8]| {
            let range = out.len() as u64..(out.len() + bytes.len()) as u64;
            if range.end > Size::LIMIT as u64 {
                let cause = "the shard would be past the limit of 2 GiB for a chunk";
                return Err(Error::too_large(cause).advise("use smaller chunks"));
            }
            reserve(out, bytes.len())?;
            out.extend_from_slice(bytes);
            Ok(range)
        };
        let head_len = if layout.index_at_start() { layout.index_len() as usize } else { 0 };
        sized(out, head_len)?;
        out.truncate(head_len);
        let mut entries = Vec::new();
        reserve(&mut entries, layout.len())?;
        for slot in 0..layout.len() {
            let store = |chunk: Option<&[u8]>| chunk.map(|chunk| append(out, chunk)).transpose();
            entries.push(self.inner.encode(&values, &self.part(slot), None, true, store)??);
        }
        let index = layout.encode_index(&entries)?;
        if layout.index_at_start() {
            out[..head_len].copy_from_slice(&index);
        } else {
            append(out, &index)?;
        }
        Ok(out.len())
    }
}
