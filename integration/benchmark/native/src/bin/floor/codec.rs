//! The codecs of the benchmark's data sets, called directly. The input is trusted.

use std::ffi::CString;

use benchmark_native::protocol::{Job, Result};
use blosc_src::{blosc_compress_ctx, blosc_decompress_ctx, blosc_getitem};
use flate2::{Decompress, FlushDecompress};
use serde_json::{Value, from_value};
use zstd::bulk::{Compressor, Decompressor};

pub struct Codec {
    kind: Kind,
    item_size: usize,
    pub chunk_bytes: usize,
}

enum Kind {
    Raw,
    Blosc {
        name: CString,
        level: i32,
        shuffle: i32,
    },
    Zstd {
        level: i32,
    },
    /// Zlib over shuffled 2-byte items.
    Zlib,
}

#[derive(Default)]
pub struct Contexts {
    compressor: Compressor<'static>,
    decompressor: Decompressor<'static>,
    chunk: Vec<u8>,
}

impl Codec {
    pub fn new(job: &Job) -> Result<Codec> {
        let settings: Value = job.get("compressor")?;
        let number = |name: &str| from_value(settings[name].clone());
        let kind = match settings["id"].as_str() {
            None => Kind::Raw,
            Some("blosc") => Kind::Blosc {
                name: from_value(settings["cname"].clone())?,
                level: number("clevel")?,
                shuffle: number("shuffle")?,
            },
            Some("zstd") => Kind::Zstd { level: number("level")? },
            Some("zlib") => Kind::Zlib,
            Some(id) => return Err(format!("the floor has no codec {id}").into()),
        };
        Ok(Codec { kind, item_size: job.get("item_size")?, chunk_bytes: job.get("chunk_bytes")? })
    }

    pub fn is_raw(&self) -> bool {
        matches!(self.kind, Kind::Raw)
    }

    /// Fills `out` with the chunk's bytes from `start` on.
    pub fn decode(
        &self,
        stored: &[u8],
        start: usize,
        out: &mut [u8],
        contexts: &mut Contexts,
    ) -> Result<()> {
        let (source, target) = (stored.as_ptr().cast(), out.as_mut_ptr().cast());
        let whole = out.len() == self.chunk_bytes;
        let filled = match self.kind {
            // SAFETY: the frame is intact, and Blosc stays within the length that it is given.
            Kind::Blosc { .. } if whole => unsafe {
                usize::try_from(blosc_decompress_ctx(source, target, out.len(), 1))?
            },
            Kind::Blosc { .. } => {
                let items = |bytes: usize| i32::try_from(bytes / self.item_size);
                // SAFETY: the frame is intact, and `out` has room for that many of its items.
                let len =
                    unsafe { blosc_getitem(source, items(start)?, items(out.len())?, target) };
                usize::try_from(len)?
            }
            Kind::Zstd { .. } if whole => {
                contexts.decompressor.decompress_to_buffer(stored, out)?
            }
            Kind::Zstd { .. } => {
                contexts.chunk.resize(self.chunk_bytes, 0);
                contexts.decompressor.decompress_to_buffer(stored, &mut contexts.chunk[..])?;
                out.copy_from_slice(&contexts.chunk[start..][..out.len()]);
                out.len()
            }
            Kind::Zlib if whole => {
                contexts.chunk.resize(self.chunk_bytes, 0);
                let mut inflater = Decompress::new(true);
                inflater.decompress(stored, &mut contexts.chunk, FlushDecompress::Finish)?;
                let (low, high) = contexts.chunk.split_at(self.chunk_bytes / 2);
                for ((item, low), high) in out.as_chunks_mut().0.iter_mut().zip(low).zip(high) {
                    *item = [*low, *high];
                }
                usize::try_from(inflater.total_out())?
            }
            Kind::Zlib | Kind::Raw => return Err("the floor cannot read this chunk".into()),
        };
        if filled == out.len() { Ok(()) } else { Err("a chunk has the wrong size".into()) }
    }

    pub fn encode<'a>(
        &self,
        chunk: &'a [u8],
        out: &'a mut Vec<u8>,
        contexts: &mut Contexts,
    ) -> Result<&'a [u8]> {
        out.resize(zstd::zstd_safe::compress_bound(chunk.len()), 0);
        let len = match &self.kind {
            Kind::Raw => return Ok(chunk),
            // SAFETY: each length is that of its slice, and `name` ends with a NUL.
            Kind::Blosc { name, level, shuffle } => usize::try_from(unsafe {
                blosc_compress_ctx(
                    *level,
                    *shuffle,
                    self.item_size,
                    chunk.len(),
                    chunk.as_ptr().cast(),
                    out.as_mut_ptr().cast(),
                    out.len(),
                    name.as_ptr(),
                    0,
                    1,
                )
            })?,
            Kind::Zstd { level } => {
                contexts.compressor.set_compression_level(*level)?;
                contexts.compressor.compress_to_buffer(chunk, &mut out[..])?
            }
            Kind::Zlib => return Err("the floor cannot write zlib".into()),
        };
        Ok(&out[..len])
    }
}
