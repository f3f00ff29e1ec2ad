//! The header of a frame and its table of blocks.

use std::ops::Range;

use smallvec::SmallVec;

use crate::error::{Error, Result};

pub(crate) const HEADER_LEN: usize = 16;
const VERSION: u8 = 2;
const CODEC_VERSION: u8 = 1;

pub(super) const BYTE_SHUFFLE: u8 = 0x01;
pub(super) const PLAIN: u8 = 0x02;
pub(super) const BIT_SHUFFLE: u8 = 0x04;
const RESERVED: u8 = 0x08;
pub(super) const UNSPLIT: u8 = 0x10;
pub(super) const CODEC_SHIFT: u8 = 5;

/// The format of the streams, by its number in the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    BloscLz = 0,
    Lz4 = 1,
    Snappy = 2,
    Zlib = 3,
    Zstd = 4,
}

impl Format {
    /// No stream grows more than this, so a frame that claims to is refused before it gets memory.
    fn max_ratio(self) -> usize {
        match self {
            Format::BloscLz | Format::Lz4 | Format::Snappy => 256,
            Format::Zlib => 1040,
            Format::Zstd => 1 << 16,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shuffle {
    None,
    Byte,
    Bit,
}

/// Whether blocks of this size are worth a stream for each byte of an item.
pub(super) fn can_split(item_size: usize, block_len: usize) -> bool {
    item_size <= 16 && block_len / item_size >= 128
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(super) flags: u8,
    /// The size by which blocks are shuffled, which need not be the array's item size.
    pub item_size: usize,
    /// Decoded bytes in the frame.
    pub len: usize,
    /// Decoded bytes in each block but the last.
    pub block_len: usize,
    pub(super) stored_len: usize,
}

impl Header {
    /// Reads the start of an object of `size` bytes. Whatever follows the frame is ignored.
    pub fn parse(head: &[u8], size: u64) -> Result<Header> {
        let Some(bytes) = head.first_chunk::<HEADER_LEN>() else {
            return Err(damaged(format_args!("{size} bytes are too few for its header")));
        };
        let words = bytes.as_chunks::<4>().0;
        let [version, codec_version, flags, item_size] = words[0];
        if version != VERSION || flags & RESERVED != 0 {
            return Err(damaged("it does not start with a Blosc 1 header"));
        }
        let length = |word: usize| {
            usize::try_from(i32::from_le_bytes(words[word]))
                .map_err(|_| damaged("its header has a negative size"))
        };
        let (len, block_len, stored_len) = (length(1)?, length(2)?, length(3)?);
        let header = Header { flags, item_size: item_size.into(), len, block_len, stored_len };
        if stored_len as u64 > size {
            return Err(damaged(format_args!("it is truncated to {size} of {stored_len} bytes")));
        }
        if item_size == 0 || (block_len == 0 && len > 0) {
            return Err(damaged("its header has an item size or a block size of zero"));
        }
        if header.is_plain() {
            if stored_len != HEADER_LEN + len {
                return Err(damaged(format_args!("{stored_len} bytes are no copy of {len} bytes")));
            }
        } else if codec_version != CODEC_VERSION {
            return Err(damaged(format_args!("its codec has the unknown version {codec_version}")));
        } else if header.head_len() > stored_len as u64 {
            return Err(damaged("it ends within its table of blocks"));
        }
        Ok(header)
    }

    pub(super) fn to_bytes(self) -> [u8; HEADER_LEN] {
        let word = |value: usize| (value as u32).to_le_bytes();
        let start = [VERSION, CODEC_VERSION, self.flags, self.item_size as u8];
        bytemuck::cast([start, word(self.len), word(self.block_len), word(self.stored_len)])
    }

    /// Whether the data follows the header as it is, with no table and no blocks.
    pub fn is_plain(&self) -> bool {
        self.flags & PLAIN != 0
    }

    pub fn blocks(&self) -> usize {
        self.len.div_ceil(self.block_len.max(1))
    }

    /// The length of the header, and of the table if there is one.
    pub fn head_len(&self) -> u64 {
        HEADER_LEN as u64 + if self.is_plain() { 0 } else { 4 * self.blocks() as u64 }
    }

    /// Where a block lies in the decoded data.
    pub fn decoded_range(&self, index: usize) -> Range<usize> {
        let start = index * self.block_len;
        start..self.len.min(start + self.block_len)
    }

    /// How a block of `len` bytes is shuffled.
    pub(super) fn shuffle(&self, len: usize) -> Shuffle {
        let items = len / self.item_size;
        if items == 0 {
            Shuffle::None
        } else if self.flags & BYTE_SHUFFLE != 0 && self.item_size > 1 {
            Shuffle::Byte
        } else if self.flags & BIT_SHUFFLE != 0 && items.is_multiple_of(8) {
            Shuffle::Bit
        } else {
            Shuffle::None
        }
    }

    /// How many streams a block of `len` bytes has.
    pub(super) fn streams(&self, len: usize) -> usize {
        let split = self.flags & UNSPLIT == 0 && len == self.block_len;
        if split && can_split(self.item_size, len) { self.item_size } else { 1 }
    }
}

/// A frame that has blocks, and where they are.
#[derive(Debug)]
pub(crate) struct Frame {
    pub header: Header,
    pub(super) format: Format,
    blocks: SmallVec<[Range<u32>; 16]>,
}

impl Frame {
    /// Reads the table from `head`, the first [`Header::head_len`] bytes of the frame or more.
    pub fn parse(header: Header, head: &[u8]) -> Result<Frame> {
        let number = header.flags >> CODEC_SHIFT;
        let formats = [Format::BloscLz, Format::Lz4, Format::Snappy, Format::Zlib, Format::Zstd];
        let Some(&format) = formats.get(usize::from(number)) else {
            return Err(damaged(format_args!("it names the unknown codec number {number}")));
        };
        if header.len / format.max_ratio() > header.stored_len {
            return Err(damaged(format_args!("it is too short to hold {} bytes", header.len)));
        }
        let (first, end) = (header.head_len() as u32, header.stored_len as u32);
        let table = head[HEADER_LEN..first as usize].as_chunks::<4>().0;
        let starts = table.iter().map(|&word| u32::from_le_bytes(word));
        if let Some(index) = starts.clone().position(|start| start < first || start >= end) {
            return Err(damaged(format_args!("block {index} starts outside its {end} bytes")));
        }
        // Writers with threads store blocks in the order in which they finish.
        let mut sorted: SmallVec<[u32; 16]> = starts.clone().collect();
        sorted.sort_unstable();
        let next = |start| sorted.get(sorted.partition_point(|&other| other <= start));
        let blocks = starts.map(|start| start..*next(start).unwrap_or(&end)).collect();
        Ok(Frame { header, format, blocks })
    }

    /// Where a block lies in the frame.
    pub fn stored_range(&self, index: usize) -> Range<u64> {
        self.blocks[index].start.into()..self.blocks[index].end.into()
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("damaged Blosc frame: {cause}"))
}
