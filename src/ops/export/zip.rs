//! The records of a zip of stored members, as PKWARE's APPNOTE lays them out.
//!
//! A member's header has its size and CRC-32. Readers that go from front to back, such as Java's,
//! cannot find the end of a stored member otherwise, and the `rawzip` crate always leaves them out.

/// Where a local header has its CRC-32.
pub(super) const CRC_OFFSET: u64 = 14;

/// A field with this value stands for one in a Zip64 record.
const WIDE: u64 = u32::MAX as u64;
const ZIP64_VERSION: u16 = 45;
/// 1 January 1980, the earliest date. A fixed one makes equal values give equal files.
const DATE: u16 = 1 << 5 | 1;
const UNIX: u16 = 3 << 8;
const FILE_MODE: u32 = 0o100_644;

/// Appends numbers in little-endian.
macro_rules! put {
    ($out:expr, $($number:expr),+) => {{ $($out.extend_from_slice(&$number.to_le_bytes());)+ }};
}

fn narrow(number: u64) -> u32 {
    number.min(WIDE) as u32
}

pub(super) struct Header {
    /// Of at most 65,535 bytes.
    pub name: String,
    pub offset: u64,
    pub len: u64,
    pub crc: u32,
}

impl Header {
    pub(super) fn write_local(&self, out: &mut Vec<u8>) {
        let extra = self.zip64_field(false);
        out.extend(b"PK\x03\x04");
        self.write_shared(&extra, out);
        out.extend(self.name.bytes().chain(extra));
    }

    pub(super) fn write_central(&self, out: &mut Vec<u8>) {
        let extra = self.zip64_field(true);
        out.extend(b"PK\x01\x02");
        put!(out, UNIX | ZIP64_VERSION);
        self.write_shared(&extra, out);
        let (comment_len, disk, internal_attributes) = (0_u16, 0_u16, 0_u16);
        put!(out, comment_len, disk, internal_attributes, FILE_MODE << 16, narrow(self.offset));
        out.extend(self.name.bytes().chain(extra));
    }

    fn write_shared(&self, extra: &[u8], out: &mut Vec<u8>) {
        let version = if self.len.max(self.offset) < WIDE { 20 } else { ZIP64_VERSION };
        let (utf8_flag, stored, time) = (u16::from(!self.name.is_ascii()) << 11, 0_u16, 0_u16);
        put!(out, version, utf8_flag, stored, time, DATE, self.crc);
        put!(out, narrow(self.len), narrow(self.len), self.name.len() as u16, extra.len() as u16);
    }

    /// It has the numbers that are too wide for their own fields.
    fn zip64_field(&self, with_offset: bool) -> Vec<u8> {
        let numbers = [self.len, self.len].into_iter().chain(with_offset.then_some(self.offset));
        let wide: Vec<u8> = numbers.filter(|&it| it >= WIDE).flat_map(u64::to_le_bytes).collect();
        let mut field = Vec::new();
        if !wide.is_empty() {
            put!(field, 1_u16, wide.len() as u16);
        }
        [field, wide].concat()
    }
}

/// What follows a central directory of `count` headers, which starts at `offset` and has `len` bytes.
pub(super) fn write_end(count: u64, offset: u64, len: u64, out: &mut Vec<u8>) {
    let narrow_count = u16::try_from(count).unwrap_or(u16::MAX);
    if narrow_count == u16::MAX || offset.max(len) >= WIDE {
        let (rest_len, disk, disks) = (44_u64, 0_u32, 1_u32);
        out.extend(b"PK\x06\x06");
        put!(out, rest_len, UNIX | ZIP64_VERSION, ZIP64_VERSION, disk, disk);
        put!(out, count, count, len, offset);
        out.extend(b"PK\x06\x07");
        put!(out, disk, offset + len, disks);
    }
    let (disk, comment_len) = (0_u16, 0_u16);
    out.extend(b"PK\x05\x06");
    put!(out, disk, disk, narrow_count, narrow_count, narrow(len), narrow(offset), comment_len);
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, SeekFrom, Write};

    use super::*;

    #[test]
    fn sizes_and_offsets_from_4_gib_on_are_read_back() {
        // The members' bytes are holes in the file.
        let (mut file, mut directory) = (tempfile::tempfile().unwrap(), Vec::new());
        let mut written = Vec::new();
        for len in [7, WIDE, 8, WIDE + 1] {
            let (offset, mut local) = (file.stream_position().unwrap(), Vec::new());
            let header = Header { name: "a".into(), offset, len, crc: 5 };
            header.write_local(&mut local);
            header.write_central(&mut directory);
            let wide = [&[1, 0, 16, 0][..], &len.to_le_bytes(), &len.to_le_bytes()].concat();
            assert_eq!(local[31..], wide[..if len < WIDE { 0 } else { 20 }]);
            file.write_all(&local).and_then(|()| file.seek(SeekFrom::Current(len as i64))).unwrap();
            written.push((offset, len, len));
        }
        write_end(4, file.stream_position().unwrap(), directory.len() as u64, &mut directory);
        file.write_all(&directory).unwrap();

        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = rawzip::ZipArchive::from_file(file, &mut buffer).unwrap();
        let (mut records, mut read) = (archive.entries(&mut buffer), Vec::new());
        while let Some(it) = records.next_entry().unwrap() {
            let offset = it.local_header_offset();
            read.push((offset, it.compressed_size_hint(), it.uncompressed_size_hint()));
        }
        assert_eq!(read, written);
    }
}
