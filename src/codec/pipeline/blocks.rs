//! Reads any window of a chunk that is uncompressed or in Blosc blocks.

use std::ops::Range;

use super::CodecScratch;
use crate::codec::blosc::{Frame, HEADER_LEN, Header};
use crate::codec::reader::Reader;
use crate::codec::sink::Sink;
use crate::codec::walk::Walk;
use crate::error::{Error, Result};

/// Raw bytes are read in pieces that stay in the second cache until they are scattered.
const READ_BYTES: usize = 128 << 10;
/// A transposition takes larger pieces, so that each holds long stretches of the slab's rows.
const TRANSPOSED_READ_BYTES: usize = 4 << 20;
/// Reading this many unwanted bytes costs about as much as another call.
const MAX_GAP_BYTES: usize = 8 << 10;
/// Rows this long are read straight into their place.
const DIRECT_ROW_BYTES: usize = 16 << 10;

/// Where an object keeps its items.
#[derive(Debug)]
pub(super) enum ChunkFraming {
    /// One after another, from this offset.
    Flat(u64),
    Blocks(Frame),
}

impl ChunkFraming {
    /// The layout of an uncompressed object of `size` bytes, for a chunk of `len`.
    pub fn of_raw(size: u64, len: u64) -> Result<ChunkFraming> {
        check_len("has", size, len)?;
        Ok(ChunkFraming::Flat(0))
    }

    /// Reads the header of a frame of `size` bytes, for a chunk of `len`.
    pub fn blosc_header(head: &[u8], size: u64, len: u64) -> Result<Header> {
        let header = Header::parse(head, size)?;
        check_len("is a Blosc frame that decodes to", header.len as u64, len)?;
        Ok(header)
    }

    /// `head` holds at least [`Header::head_len`] bytes.
    pub fn of_blosc(header: Header, head: &[u8]) -> Result<ChunkFraming> {
        if header.is_plain() {
            return Ok(ChunkFraming::Flat(HEADER_LEN as u64));
        }
        Frame::parse(header, head).map(ChunkFraming::Blocks)
    }
}

fn check_len(verb: &str, len: u64, expected: u64) -> Result<()> {
    if len == expected {
        return Ok(());
    }
    let cause = format_args!("the chunk {verb} {len} bytes, but the metadata implies {expected}");
    Err(Error::corrupt(cause).advise("check `chunks` and `dtype`, or rewrite the chunk"))
}

/// Moves the items of one walk from an object to a sink.
pub(super) struct Transfer<'a, 'r, 's> {
    pub walk: &'a Walk,
    pub item_size: usize,
    pub reader: Reader<'r>,
    pub sink: &'a mut Sink<'s>,
    pub scratch: &'a mut CodecScratch,
}

impl Transfer<'_, '_, '_> {
    pub fn run(&mut self, framing: &ChunkFraming, window: Range<usize>) -> Result<()> {
        match framing {
            // Nothing is decoded, so parts have nothing to share.
            ChunkFraming::Flat(offset) => (self.walk.parts(&window).into_iter())
                .try_for_each(|part| self.flat(part, *offset, window.clone())),
            ChunkFraming::Blocks(frame) => {
                let Header { item_size, block_len, .. } = frame.header;
                let planes_fit = item_size == self.item_size || item_size == 1;
                if planes_fit && block_len.is_multiple_of(self.item_size) && !self.walk.transposes()
                {
                    self.block_by_block(frame, window)
                } else {
                    self.joined_blocks(frame, window)
                }
            }
        }
    }

    fn flat(&mut self, walk: &Walk, offset: u64, window: Range<usize>) -> Result<()> {
        let size = self.item_size;
        if walk.run_len() > 1 && walk.run_len() * size >= DIRECT_ROW_BYTES {
            return self.sink.load(walk, window, &mut self.reader, offset);
        }
        let at = |item: usize| offset + (item * size) as u64;
        let Some(window) = walk.tighten(window) else { return Ok(()) };
        if self.reader.holds(&(at(window.start)..at(window.end))) {
            let bytes = self.reader.get(at(window.start)..at(window.end))?;
            return self.sink.scatter(walk, window.clone(), &[bytes], window.start);
        }
        let read_bytes = if walk.transposes() { TRANSPOSED_READ_BYTES } else { READ_BYTES };
        for items in walk.stretches(window, MAX_GAP_BYTES / size, read_bytes / size) {
            let bytes = self.reader.get(at(items.start)..at(items.end))?;
            self.sink.scatter(walk, items.clone(), &[bytes], items.start)?;
        }
        Ok(())
    }

    /// Unshuffles each block straight into the sink.
    fn block_by_block(&mut self, frame: &Frame, window: Range<usize>) -> Result<()> {
        let (size, CodecScratch { blosc, chain, .. }) = (self.item_size, &mut *self.scratch);
        let block_items = frame.header.block_len / size;
        for items in self.walk.cells(window, block_items) {
            let index = items.start / block_items;
            let first = index * block_items;
            let needed = (items.start - first) * size..(items.end - first) * size;
            let block = frame.block(index, needed, &mut self.reader, blosc, &mut chain.contexts)?;
            self.sink.scatter(self.walk, items, &block.planes, first)?;
        }
        Ok(())
    }

    /// Unshuffles several blocks side by side first: for transpositions, and for blocks that do not
    /// follow the array's items.
    fn joined_blocks(&mut self, frame: &Frame, window: Range<usize>) -> Result<()> {
        let CodecScratch { items: buffer, blosc, chain } = &mut *self.scratch;
        let (header, size) = (&frame.header, self.item_size);
        let cell = TRANSPOSED_READ_BYTES.next_multiple_of(header.block_len).div_ceil(size);
        for items in self.walk.cells(window, cell) {
            let blocks = items.start * size / header.block_len
                ..(items.end * size).div_ceil(header.block_len);
            let start = header.decoded_range(blocks.start).start;
            let joined = buffer.take(header.decoded_range(blocks.end - 1).end - start)?;
            for index in blocks {
                let bytes = header.decoded_range(index);
                let overlap =
                    items.start.max(bytes.start / size)..items.end.min(bytes.end.div_ceil(size));
                let Some(wanted) = self.walk.tighten(overlap) else { continue };
                let within =
                    |item: usize| (item * size).clamp(bytes.start, bytes.end) - bytes.start;
                let needed = within(wanted.start)..within(wanted.end);
                let block =
                    frame.block(index, needed, &mut self.reader, blosc, &mut chain.contexts)?;
                block.unshuffle(&mut joined[bytes.start - start..bytes.end - start]);
            }
            let plain = &joined[items.start * size - start..];
            self.sink.scatter(self.walk, items.clone(), &[plain], items.start)?;
        }
        Ok(())
    }
}
