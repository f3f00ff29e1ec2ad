//! Decodes an object that is at hand as a whole.

use super::blocks::{ChunkFraming, Transfer};
use super::{CodecScratch, Pipeline, Scratch, with_scratch};
use crate::codec::Claim;
use crate::codec::blosc::HEADER_LEN;
use crate::codec::chain::{ChainScratch, Decoded, Form};
use crate::codec::filters::checksum;
use crate::codec::reader::Reader;
use crate::codec::scratch::{ScratchBuf, reserve};
use crate::codec::simd::{self, Target};
use crate::codec::sink::Sink;
use crate::codec::vlen::{Bounds, Source};
use crate::codec::walk::{ALL, Walk};
use crate::dtype::Swap;
use crate::error::{Error, Result, refuse_lfs_pointer};
use crate::metadata::AxisOrder;
use crate::slab::Filled;
use crate::store::ReadAt;

/// A frame up to this size is read at once, whatever is needed of it.
const SMALL_FRAME: u64 = 32 << 10;
/// One up to this size is read at once if most is needed. A larger one would leave the cache.
const CACHED_FRAME: u64 = 512 << 10;
/// Enough of an object to tell a Git LFS pointer.
pub(super) const POINTER_HEAD: usize = 32;

/// A decoded chunk, in its stored order.
pub(crate) struct Chunk(Items);

enum Items {
    /// Little-endian, with booleans unchecked.
    Fixed(Filled),
    Variable(Vec<u8>, Bounds),
}

impl Chunk {
    /// The memory that it takes.
    pub fn size(&self) -> usize {
        match &self.0 {
            Items::Fixed(bytes) => bytes.len(),
            Items::Variable(bytes, bounds) => bytes.len() + bounds.size(),
        }
    }
}

impl Pipeline {
    /// Gives the part the fill value, as for an absent chunk.
    pub fn fill(&self, claim: &Claim) -> Result<()> {
        // The slab's own order makes the longest runs.
        let walk = Walk::new(claim.selection(), &self.chunk_shape, &AxisOrder::C);
        if self.item_size.is_none() {
            return claim.pick(&walk, Source::Fill(self.fill.item()));
        }
        claim.write(&Swap::None, |sink| {
            sink.fill(&walk, &self.fill);
            Ok(())
        })
    }

    /// Reads and decodes as little of `stored` as the part needs.
    pub fn read(&self, stored: &dyn ReadAt, claim: &Claim) -> Result<()> {
        let walk = self.walk(claim.selection());
        claim.touch_pages();
        with_scratch(|Scratch { stored: buffer, codecs, .. }| match self.item_size {
            Some(size) => claim.write(&self.swap, |sink| {
                self.read_fixed(stored, &walk, size, sink, buffer, codecs)
            }),
            None => self.with_variable(
                stored,
                Some(&walk),
                buffer,
                &mut codecs.chain,
                |bytes, bounds| claim.pick(&walk, Source::Chunk(bytes, &bounds)),
            ),
        })
    }

    /// Decodes all of a chunk. Its booleans and text are checked only as they are read.
    pub fn decode(&self, stored: &dyn ReadAt) -> Result<Chunk> {
        with_scratch(|Scratch { stored: buffer, codecs, .. }| match self.item_size {
            Some(size) => {
                let mut items = Filled::zeroed(self.whole_len(size)?)?;
                self.decode_fixed(stored, size, &mut items, buffer, codecs)?;
                Ok(Chunk(Items::Fixed(items)))
            }
            None => self.with_variable(stored, None, buffer, &mut codecs.chain, |bytes, bounds| {
                let mut copy = Vec::new();
                reserve(&mut copy, bytes.len())?;
                copy.extend_from_slice(bytes);
                Ok(Chunk(Items::Variable(copy, bounds)))
            }),
        })
    }

    /// Copies a part out of a chunk that this pipeline decoded.
    pub fn read_decoded(&self, chunk: &Chunk, claim: &Claim) -> Result<()> {
        let walk = self.walk(claim.selection());
        match &chunk.0 {
            Items::Fixed(items) => {
                claim.write(&Swap::None, |sink| sink.scatter(&walk, ALL, &[items], 0))
            }
            Items::Variable(bytes, bounds) => claim.pick(&walk, Source::Chunk(bytes, bounds)),
        }
    }

    /// Decodes a whole chunk into `items`, little-endian and in its stored order.
    pub(super) fn decode_fixed(
        &self,
        stored: &dyn ReadAt,
        size: usize,
        items: &mut [u8],
        buffer: &mut ScratchBuf,
        scratch: &mut CodecScratch,
    ) -> Result<()> {
        let mut sink = Sink::new(Target::new(items), size, &self.swap, None);
        self.read_fixed(stored, &Walk::run(self.chunk_items), size, &mut sink, buffer, scratch)
    }

    pub(super) fn read_fixed(
        &self,
        stored: &dyn ReadAt,
        walk: &Walk,
        item_size: usize,
        sink: &mut Sink,
        buffer: &mut ScratchBuf,
        scratch: &mut CodecScratch,
    ) -> Result<()> {
        let size = stored.size();
        let mut reader = Reader::new(stored, 0..size, buffer);
        let framing = match self.form {
            Form::Raw => ChunkFraming::of_raw(size, self.chunk_bytes()),
            Form::Blosc => self.blosc_framing(&mut reader, size, walk),
            Form::CheckedBlosc(algorithm) => {
                let bytes = self.read_whole(stored, &mut reader)?;
                let frame = checksum::decode(algorithm, true, bytes);
                let frame = &bytes[frame.map_err(|error| or_lfs_pointer(stored, error))?];
                let mut reader = Reader::of_bytes(frame);
                let framing = self.blosc_framing(&mut reader, frame.len() as u64, walk)?;
                return Transfer { walk, item_size, reader, sink, scratch }.run(&framing, ALL);
            }
            Form::Other => {
                let decoded =
                    self.run_chain(stored, &mut reader, Some(walk), &mut scratch.chain)?;
                return scatter_decoded(&decoded, walk, item_size, sink, &mut scratch.items);
            }
        };
        let framing = framing.map_err(|error| or_lfs_pointer(stored, error))?;
        Transfer { walk, item_size, reader, sink, scratch }.run(&framing, ALL)
    }

    fn blosc_framing(&self, reader: &mut Reader, size: u64, walk: &Walk) -> Result<ChunkFraming> {
        let needs_most = walk.len() > self.chunk_items / 4 * 3;
        let at_once = size <= if needs_most { CACHED_FRAME } else { SMALL_FRAME };
        let head = reader.get(0..if at_once { size } else { HEADER_LEN as u64 })?;
        let header = ChunkFraming::blosc_header(head, size, self.chunk_bytes())?;
        ChunkFraming::of_blosc(header, reader.get(0..header.head_len())?)
    }

    /// Lends the bytes of a chunk of variable-length items, and their bounds.
    pub(super) fn with_variable<R>(
        &self,
        stored: &dyn ReadAt,
        wanted: Option<&Walk>,
        buffer: &mut ScratchBuf,
        chain: &mut ChainScratch,
        work: impl FnOnce(&[u8], Bounds) -> Result<R>,
    ) -> Result<R> {
        let mut reader = Reader::new(stored, 0..stored.size(), buffer);
        let bytes = self.run_chain(stored, &mut reader, wanted, chain)?.bytes;
        let bounds = Bounds::find(bytes, self.chunk_items);
        work(bytes, bounds.map_err(|error| or_lfs_pointer(stored, error))?)
    }

    fn run_chain<'a>(
        &self,
        stored: &dyn ReadAt,
        reader: &'a mut Reader,
        wanted: Option<&Walk>,
        scratch: &'a mut ChainScratch,
    ) -> Result<Decoded<'a>> {
        self.chain.decode(self.read_whole(stored, reader)?, wanted, scratch)
    }

    fn read_whole<'a>(&self, stored: &dyn ReadAt, reader: &'a mut Reader) -> Result<&'a [u8]> {
        let (size, max) = (stored.size(), self.max_stored_len());
        if size > max {
            let cause = format_args!("the chunk has {size} bytes, but at most {max} fit");
            return Err(or_lfs_pointer(stored, Error::corrupt(cause)));
        }
        reader.get(0..size)
    }
}

fn scatter_decoded(
    decoded: &Decoded,
    walk: &Walk,
    item_size: usize,
    sink: &mut Sink,
    buffer: &mut ScratchBuf,
) -> Result<()> {
    if !decoded.shuffled {
        sink.scatter(walk, ALL, &[decoded.bytes], 0)
    } else if walk.transposes() {
        let items = buffer.take(decoded.bytes.len())?;
        simd::unshuffle(decoded.bytes, items, item_size);
        sink.scatter(walk, ALL, &[items], 0)
    } else {
        sink.scatter(walk, ALL, &simd::planes_of(decoded.bytes, item_size), 0)
    }
}

/// Replaces the error of an object that is a Git LFS pointer, since that is the real cause.
fn or_lfs_pointer(stored: &dyn ReadAt, error: Error) -> Error {
    let mut head = [0; POINTER_HEAD];
    let readable = stored.size() >= POINTER_HEAD as u64 && stored.read_at(0, &mut head).is_ok();
    refuse_lfs_pointer(&head).err().filter(|_| readable).unwrap_or(error)
}
