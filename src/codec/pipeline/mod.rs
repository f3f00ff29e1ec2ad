//! All that lies between an array's stored chunks and the items of a slab.

mod blocks;
mod custom;
mod fragments;
mod nested;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use fragments::{Access, Fragment, Fragments};
pub(crate) use read::Chunk;

use super::chain::{Chain, ChainScratch, Form};
use super::fill::Fill;
use super::scratch::{self, ScratchBuf, Slot};
use super::streams::Size;
use super::walk::Walk;
use super::{blosc, vlen};
use crate::dtype::{DataType, Swap};
use crate::error::{Error, Result};
use crate::metadata::{ArrayMetadata, AxisOrder, Codec, CodecKind, Compression};
use crate::selection::ChunkSelection;

/// What a variable-length item is taken to cost, for budgets.
const TYPICAL_ITEM: u64 = 32;

/// Decodes and encodes the chunks of one array. Its scratch memory belongs to the calling thread.
pub(crate) struct Pipeline {
    chain: Chain,
    form: Form,
    /// If Blosc is the only codec but for a checksum, and can be written.
    blosc: Option<blosc::Writer>,
    chunk_shape: Vec<usize>,
    chunk_items: usize,
    /// `None` for a variable-length type.
    item_size: Option<usize>,
    order: AxisOrder,
    swap: Swap,
    fill: Fill,
}

impl Pipeline {
    pub fn new(metadata: &ArrayMetadata) -> Result<Pipeline> {
        let ArrayMetadata { chunks, descr, codecs, .. } = metadata;
        let item_size = descr.data_type.item_size();
        let least_size = item_size.unwrap_or(vlen::PREFIX);
        let times = |len: usize, &axis: &u64| len.checked_mul(axis.try_into().ok()?);
        let len =
            chunks.iter().try_fold(least_size, times).filter(|&len| len <= isize::MAX as usize);
        let len = len.ok_or_else(|| too_large(chunks))?;

        let mut shape = metadata.order.to_stored(chunks);
        let shaped = &mut |codec: &Codec, flow: &_, size| match codec.is_unknown() {
            true => custom::shaped_codec(codec, flow, size, &shape),
            false => Pipeline::shaped_codec(metadata, codec, flow, &mut shape),
        };
        let chain = Chain::with_shaped(codecs, descr, item_size.map(|_| len), shaped)?;
        if item_size.is_none() && !matches!(descr.data_type, DataType::String | DataType::Bytes) {
            let data_type = &descr.data_type;
            return Err(Error::unsupported(format_args!("unsupported data type {data_type}")));
        }
        let form = if item_size.is_some() { chain.form() } else { Form::Other };
        if len > Size::LIMIT && form != Form::Raw {
            return Err(too_large(chunks));
        }
        let blosc = codecs.iter().find_map(|codec| match (&codec.0, form) {
            (
                CodecKind::Compress(Compression::Blosc(settings)),
                Form::Blosc | Form::CheckedBlosc(_),
            ) => blosc::Writer::new(len, least_size, settings).ok(),
            _ => None,
        });
        Ok(Pipeline {
            chain,
            form,
            blosc,
            chunk_shape: chunks.iter().map(|&axis| axis as usize).collect(),
            chunk_items: len / least_size,
            item_size,
            order: metadata.order.clone(),
            swap: descr.swap(),
            fill: Fill::new(metadata.fill.clone()),
        })
    }

    pub fn check_writable(&self) -> Result<()> {
        self.chain.check_writable()?;
        self.item_size.map_or(Ok(()), |size| self.whole_len(size).map(drop))
    }

    pub fn chunk_items(&self) -> usize {
        self.chunk_items
    }

    /// The decoded size of a chunk; an estimate for a variable-length type.
    pub fn chunk_bytes(&self) -> u64 {
        self.chunk_items as u64 * self.item_size.map_or(TYPICAL_ITEM, |size| size as u64)
    }

    /// No object that is longer can be a chunk of this array.
    pub fn max_stored_len(&self) -> u64 {
        self.chain.max_stored_len()
    }

    /// The size of a chunk that is to be held whole. Only raw ones can be past the limit.
    fn whole_len(&self, item_size: usize) -> Result<usize> {
        let len = self.chunk_items * item_size;
        if len > Size::LIMIT { Err(too_large(&self.chunk_shape)) } else { Ok(len) }
    }

    fn walk(&self, part: &ChunkSelection) -> Walk {
        Walk::new(part, &self.chunk_shape, &self.order)
    }
}

fn too_large(chunks: &[impl std::fmt::Debug]) -> Error {
    Error::too_large(format_args!("chunks of {chunks:?} are larger than the limit of 2 GiB"))
}

/// The buffers and contexts of one thread.
#[derive(Default)]
struct Scratch {
    /// Bytes as they were read, or as they will be written.
    stored: ScratchBuf,
    /// A chunk that is put together for writing.
    chunk: ScratchBuf,
    codecs: CodecScratch,
}

#[derive(Default)]
struct CodecScratch {
    /// Plain items, where they cannot be scattered from their planes.
    items: ScratchBuf,
    blosc: blosc::Scratch,
    chain: ChainScratch,
}

fn with_scratch<R>(work: impl FnOnce(&mut Scratch) -> R) -> R {
    thread_local!(static SCRATCH: Slot<Scratch> = const { Slot::new(None) });
    let trim = |scratch: &mut Scratch| {
        scratch.stored.trim();
        scratch.chunk.trim();
        scratch.codecs.chain.trim();
        scratch.codecs.items.trim();
        scratch.codecs.blosc.trim();
    };
    scratch::with_local(&SCRATCH, trim, work)
}
