//! The index of a shard: where each of its chunks lies.

use std::ops::Range;

use super::chain::{Chain, ChainScratch};
use super::scratch::reserve;
use super::simd;
use crate::dtype::{DataType, Descr, Swap};
use crate::error::{Error, Result};
use crate::metadata::{AxisOrder, ShardSpec};

/// The most chunks in a shard. Their index takes 256 MiB.
const MAX_CHUNKS: u64 = 1 << 24;
/// An entry is two words: an offset and a length.
const WORD: usize = size_of::<u64>();
/// Both words of an absent chunk.
const ABSENT: u64 = u64::MAX;

/// What all shards of an array have in common. A *slot* is the number of an entry in the index.
pub(crate) struct ShardLayout {
    /// Chunks along each of the array's axes.
    counts: Vec<u64>,
    /// The order of the slots.
    order: AxisOrder,
    len: usize,
    /// Words from an offset to its length, which is 1 unless the index is transposed.
    pair_stride: usize,
    swap: Swap,
    chain: Chain,
    index_len: u64,
    at_start: bool,
}

impl ShardLayout {
    pub fn new(spec: &ShardSpec, chunks: &[u64]) -> Result<ShardLayout> {
        let (counts, index, rank) = (spec.chunk_counts(chunks)?, &spec.index, chunks.len());
        index.order.check_rank(rank + 1)?;
        let len = counts.iter().try_fold(1_u64, |len, &count| len.checked_mul(count));
        let len = len.filter(|&len| len <= MAX_CHUNKS).ok_or_else(|| {
            Error::too_large(format_args!(
                "a shard of {counts:?} chunks is over the limit of {MAX_CHUNKS} chunks"
            ))
            .advise("use larger chunks or smaller shards")
        })? as usize;
        let descr = Descr::new(DataType::UInt64, index.byte_order);
        let chain = Chain::new(&index.codecs, &descr, Some(2 * len * WORD))
            .map_err(|error| error.context("`index_codecs`"))?;
        let index_len = chain.exact_stored_len().ok_or_else(|| {
            Error::corrupt("`index_codecs` must give a fixed size, so they cannot compress")
        })?;
        let faster = index.order.axes(rank + 1).rev().take_while(|&axis| axis != rank);
        Ok(ShardLayout {
            order: AxisOrder::of_axes(index.order.axes(rank + 1).filter(|&axis| axis != rank)),
            pair_stride: faster.map(|axis| counts[axis] as usize).product(),
            counts,
            len,
            swap: descr.swap(),
            chain,
            index_len: index_len as u64,
            at_start: index.at_start,
        })
    }

    /// The number of slots.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The stored size of the index.
    pub fn index_len(&self) -> u64 {
        self.index_len
    }

    pub fn index_at_start(&self) -> bool {
        self.at_start
    }

    /// The slot of the chunk at these coordinates, counted in chunks from the shard's corner.
    pub fn slot(&self, coords: &[u64]) -> usize {
        let axes = self.order.axes(self.counts.len());
        axes.fold(0, |slot, axis| slot * self.counts[axis] + coords[axis]) as usize
    }

    /// The inverse of [`slot`](Self::slot).
    pub fn coords(&self, slot: usize) -> Vec<u64> {
        let (mut coords, mut rest) = (vec![0; self.counts.len()], slot as u64);
        for axis in self.order.axes(self.counts.len()).rev() {
            (coords[axis], rest) = (rest % self.counts[axis], rest / self.counts[axis]);
        }
        coords
    }

    /// Where a shard of this size has its index.
    pub fn index_range(&self, shard_size: u64) -> Result<Range<u64>> {
        let len = self.index_len;
        let data_len = shard_size.checked_sub(len).ok_or_else(|| {
            Error::corrupt(format_args!(
                "the shard is truncated: it has {shard_size} bytes, but its index alone takes {len}"
            ))
        })?;
        Ok(if self.at_start { 0..len } else { data_len..shard_size })
    }

    /// Decodes the bytes of [`index_range`](Self::index_range), and verifies their checksum.
    pub fn decode_index(&self, bytes: &[u8], shard_size: u64) -> Result<ShardIndex> {
        let range = self.index_range(shard_size)?;
        let data = if self.at_start { range.end..shard_size } else { 0..range.start };
        let mut scratch = ChainScratch::default();
        let decoded = self.chain.decode(bytes, None, &mut scratch);
        let decoded = decoded.map_err(|error| error.context("the shard's index"))?;
        let mut words = Vec::new();
        reserve(&mut words, decoded.bytes.len())?;
        words.extend_from_slice(decoded.bytes);
        if decoded.shuffled {
            simd::unshuffle(decoded.bytes, &mut words, WORD);
        }
        self.swap.apply(&mut words);
        Ok(ShardIndex { words, pair_stride: self.pair_stride, data })
    }

    /// `entries` has each slot's range of the shard, or `None` for an absent chunk.
    pub fn encode_index(&self, entries: &[Option<Range<u64>>]) -> Result<Vec<u8>> {
        assert_eq!(entries.len(), self.len);
        let mut words = Vec::new();
        reserve(&mut words, 2 * self.len * WORD)?;
        for group in entries.chunks(self.pair_stride) {
            let offsets = group.iter().map(|entry| entry.as_ref().map(|range| range.start));
            let lengths = group.iter().map(|entry| entry.as_ref().map(|it| it.end - it.start));
            words.extend(offsets.chain(lengths).flat_map(|it| it.unwrap_or(ABSENT).to_le_bytes()));
        }
        self.swap.apply(&mut words);
        Ok(self.chain.encode(&words, &mut ChainScratch::default())?.to_vec())
    }
}

/// The decoded index of one shard.
#[derive(Debug)]
pub(crate) struct ShardIndex {
    /// Little-endian.
    words: Vec<u8>,
    pair_stride: usize,
    /// The shard without its index.
    data: Range<u64>,
}

impl ShardIndex {
    /// The range of the shard that holds a slot's chunk. Damage to other entries does not matter.
    pub fn get(&self, slot: usize) -> Result<Option<Range<u64>>> {
        let (words, stride) = (self.words.as_chunks().0, self.pair_stride);
        let first = slot / stride * 2 * stride + slot % stride;
        let [offset, len] = [first, first + stride].map(|word| u64::from_le_bytes(words[word]));
        let fault = match (offset, len, offset.checked_add(len)) {
            (ABSENT, ABSENT, _) => return Ok(None),
            (ABSENT, ..) | (_, ABSENT, _) => {
                "only one of them marks the chunk as absent".to_owned()
            }
            (_, 0, _) => "a stored chunk cannot be empty".to_owned(),
            (_, _, Some(end)) if self.data.start <= offset && end <= self.data.end => {
                return Ok(Some(offset..end));
            }
            _ => format!("that is outside the shard's data, bytes {:?}", self.data),
        };
        Err(Error::corrupt(format_args!(
            "the shard is damaged: entry {slot} of its index has the offset {offset} and the \
             length {len}, but {fault}"
        )))
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<ShardIndex>() + self.words.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;
    use crate::dtype::ByteOrder;
    use crate::metadata::{Compressor, IndexSpec};

    fn layout(counts: &[u64], index: IndexSpec) -> Result<ShardLayout> {
        let shape = counts.iter().map(|count| 3 * count).collect();
        ShardLayout::new(&ShardSpec { shape, index }, &vec![3; counts.len()])
    }

    fn unchecked() -> IndexSpec {
        IndexSpec { codecs: Vec::new(), ..IndexSpec::default() }
    }

    fn bytes(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn an_index_is_pairs_of_words_and_their_checksum() {
        let layout = layout(&[2], IndexSpec::default()).unwrap();
        let mut stored = layout.encode_index(&[None, Some(0..12)]).unwrap();
        let words = bytes(&[ABSENT, ABSENT, 0, 12]);
        assert_eq!(stored, [&words[..], &crc_fast::crc32_iscsi(&words).to_le_bytes()].concat());
        assert_eq!((layout.index_len(), layout.index_range(48).unwrap()), (36, 12..48));
        let index = layout.decode_index(&stored, 48).unwrap();
        assert_eq!([0, 1].map(|slot| index.get(slot).unwrap()), [None, Some(0..12)]);
        assert!(index.size() > 32);

        let refusal =
            |stored: &[u8], size| layout.decode_index(stored, size).unwrap_err().to_string();
        assert!(refusal(&stored[..35], 35).contains("truncated"));
        stored[16] ^= 1;
        assert!(refusal(&stored, 48).contains("checksum"));
    }

    #[test]
    fn a_transposed_index_may_part_offsets_from_lengths() {
        let (order, byte_order) = (AxisOrder::of_axes([1, 2, 0]), ByteOrder::Big);
        let layout = layout(&[2, 3], IndexSpec { order, byte_order, ..unchecked() }).unwrap();
        assert_eq!((layout.len(), layout.slot(&[1, 2]), layout.slot(&[0, 1])), (6, 5, 2));
        assert_eq!(layout.coords(3), [1, 1]);
        let entries = Vec::from_iter((0..6).map(|slot| Some(10 * slot..11 * slot + 1)));
        let stored = layout.encode_index(&entries).unwrap();
        assert_eq!(stored, bytes(&[0, 10, 1, 2, 20, 30, 3, 4, 40, 50, 5, 6].map(u64::swap_bytes)));
        let index = layout.decode_index(&stored, 200).unwrap();
        assert!((0..6).map(|slot| index.get(slot).unwrap()).eq(entries));
    }

    #[test]
    fn each_entry_is_checked_by_itself() {
        for (at_start, start) in [(false, 0), (true, 32)] {
            let layout = layout(&[2], IndexSpec { at_start, ..unchecked() }).unwrap();
            let in_index = if at_start { 31 } else { 100 };
            for [offset, len] in [
                [ABSENT, 4],
                [start, ABSENT],
                [start, 0],
                [start, 101],
                [in_index, 1],
                [ABSENT - 1, start + 6],
            ] {
                let index = layout.decode_index(&bytes(&[offset, len, start, 100]), 132).unwrap();
                assert_eq!(index.get(0).unwrap_err().kind(), ErrorKind::Corrupt, "{offset} {len}");
                assert_eq!(index.get(1).unwrap(), Some(start..start + 100));
            }
        }
    }

    #[test]
    fn an_index_has_a_fixed_and_limited_size() {
        let kind = |counts: &[u64], index| layout(counts, index).err().map(|error| error.kind());
        assert_eq!(kind(&[1 << 12, 1 << 12], unchecked()), None);
        assert_eq!(kind(&[(1 << 24) + 1], unchecked()), Some(ErrorKind::TooLarge));
        assert_eq!(kind(&[1 << 32, 1 << 32], unchecked()), Some(ErrorKind::TooLarge));
        let codecs = vec![Compressor::gzip(1).into()];
        assert_eq!(kind(&[2], IndexSpec { codecs, ..unchecked() }), Some(ErrorKind::Corrupt));
    }
}
