//! Decodes one block, as far as its planes.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::frame::{Format, Frame, Shuffle, damaged};
use super::{Scratch, ffi};
use crate::codec::reader::{Reader, len_of};
use crate::codec::simd::{self, Batch, Planes, Simd, Target};
use crate::codec::streams::Contexts;
use crate::error::Result;
use crate::store::as_uninit;

/// Below this many stored bytes, one read of a block beats a read for each stream.
const READ_WHOLE: usize = 32 << 10;

/// A decompressed block. Only the bytes that were asked for are meaningful.
pub(crate) struct Block<'a> {
    /// One plane for each byte of an item, or a single one if the block is not shuffled.
    pub planes: Planes<'a>,
    /// The bytes after the last whole item.
    rest: &'a [u8],
}

impl Block<'_> {
    /// Writes the plain bytes to `out`, which is as long as the block.
    pub fn unshuffle(&self, out: &mut [u8]) {
        let (items, rest) = out.split_at_mut(out.len() - self.rest.len());
        rest.copy_from_slice(self.rest);
        if let [plain] = self.planes[..] {
            items.copy_from_slice(plain);
        } else {
            let all = Batch::run(0, 0, items.len() / self.planes.len());
            Simd::detect().interleave(&self.planes, &mut Target::new(items), all);
        }
    }
}

impl Frame {
    /// Reads and decodes what it takes to know the bytes `needed` of a block.
    pub(in crate::codec) fn block<'a>(
        &self,
        index: usize,
        needed: Range<usize>,
        reader: &'a mut Reader,
        scratch: &'a mut Scratch,
        contexts: &mut Contexts,
    ) -> Result<Block<'a>> {
        let (len, size) = (self.header.decoded_range(index).len(), self.header.item_size);
        let (shuffle, count) = (self.header.shuffle(len), len / size);
        let items = needed.start / size..needed.end.div_ceil(size).min(count);
        let streams = self.header.streams(len);
        let of_stream = |stream: usize| match shuffle {
            Shuffle::None => {
                let within =
                    |at: usize| at.saturating_sub(stream * (len / streams)).min(len / streams);
                within(needed.start)..within(needed.end)
            }
            Shuffle::Byte if streams > 1 => items.clone(),
            _ => 0..len / streams,
        };
        let buffer = scratch.shuffled.take(len)?;
        let decoded_streams = self.streams(index, of_stream, reader, buffer, contexts)?;
        let (mut planes, rest) = match decoded_streams[..] {
            [whole] if shuffle != Shuffle::None => {
                (simd::planes_of(whole, size), &whole[count * size..])
            }
            _ => (decoded_streams, &[][..]),
        };
        if shuffle == Shuffle::Bit {
            let (simd, buffer) = (Simd::detect(), scratch.planes.take(count * size)?);
            let items = items.start / 8 * 8..items.end.next_multiple_of(8);
            for (bits, plane) in planes.iter().zip(buffer.chunks_exact_mut(count)) {
                simd.bit_unshuffle(bits, items.start, &mut plane[items.clone()]);
            }
            planes = simd::planes_of(buffer, size);
        }
        Ok(Block { planes, rest })
    }

    /// Decodes the `wanted` range of each stream into `buffer`. Gives each stream of a shuffled
    /// block, in `reader` if it is stored raw, or else the whole block as one piece.
    fn streams<'a>(
        &self,
        index: usize,
        wanted: impl Fn(usize) -> Range<usize>,
        reader: &'a mut Reader,
        buffer: &'a mut [u8],
        contexts: &mut Contexts,
    ) -> Result<Planes<'a>> {
        let (stored, streams) = (self.stored_range(index), self.header.streams(buffer.len()));
        let len = buffer.len() / streams;
        if len * streams != buffer.len() {
            return Err(damaged("its block size is no multiple of its item size"));
        }
        let joined = streams > 1 && self.header.shuffle(buffer.len()) == Shuffle::None;
        let wanted_len: usize = (0..streams).map(|stream| wanted(stream).len()).sum();
        if wanted_len > buffer.len() / 4 * 3 || len_of(&stored) <= READ_WHOLE {
            reader.get(stored.clone())?;
        }
        let lends = reader.holds(&stored) && !joined;

        let mut lent: SmallVec<[Option<usize>; 16]> = smallvec![None; streams];
        let mut at = stored.start;
        for (stream, out) in buffer.chunks_exact_mut(len).enumerate() {
            let (data, wanted) = (next_stream(reader, at..stored.end, index)?, wanted(stream));
            at = data.end;
            if wanted.is_empty() {
                continue;
            } else if len_of(&data) != len {
                self.format.decode(reader.get(data)?, out, wanted.end, contexts).map_err(
                    |error| error.context(format_args!("damaged Blosc frame: block {index}")),
                )?;
            } else if lends {
                lent[stream] = Some((data.start - stored.start) as usize);
            } else {
                reader.copy_to(data.start + wanted.start as u64, as_uninit(&mut out[wanted]))?;
            }
        }
        if joined {
            return Ok(smallvec![&*buffer]);
        }
        let block = if lends { reader.get(stored)? } else { &[] };
        let decoded_streams = lent.into_iter().zip(buffer.chunks_exact(len));
        Ok(decoded_streams
            .map(|(lent, decoded)| lent.map_or(decoded, |at| &block[at..at + len]))
            .collect())
    }
}

/// Finds the data of the stream that starts `rest`, the part of block `index` that is left.
fn next_stream(reader: &mut Reader, rest: Range<u64>, index: usize) -> Result<Range<u64>> {
    let overrun = || damaged(format_args!("a stream runs past the end of block {index}"));
    let start = rest.start + 4;
    if start > rest.end {
        return Err(overrun());
    }
    let mut word = [0; 4];
    word.copy_from_slice(reader.get(rest.start..start)?);
    let end = start + u64::from(u32::from_le_bytes(word));
    if end > rest.end { Err(overrun()) } else { Ok(start..end) }
}

impl Format {
    /// Fills `out`, or at least its first `needed` bytes.
    fn decode(self, data: &[u8], out: &mut [u8], needed: usize, with: &mut Contexts) -> Result<()> {
        match self {
            // The decoder that can stop early takes nearly twice as long for each byte.
            Format::Lz4 if needed <= out.len() / 5 * 2 => with.lz4_block_prefix(data, out, needed),
            Format::Lz4 => with.lz4_block(data, out),
            Format::BloscLz => ffi::blosclz_decode(data, out),
            Format::Snappy => with.snappy(data, out),
            Format::Zlib => with.zlib(data, out),
            Format::Zstd => with.zstd(data, out),
        }
    }
}
