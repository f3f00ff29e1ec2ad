//! Runs an array's filters and compressor, between a chunk's bytes and the stored object.

mod stage;

use std::ops::Range;

use self::stage::{Action, MakeShaped, Produced, Stage};
pub(crate) use self::stage::{MAX_OVERHEAD, ShapedCodec};
use super::streams::{Contexts, Size, lzma};
use super::walk::Walk;
use crate::dtype::{DataType, Descr};
use crate::error::{Error, ErrorKind, Result, refuse_lfs_pointer};
use crate::metadata::{Checksum, Codec, CodecKind, Compression, Flow, bind};

/// The codecs of an array. The chunks that it takes and gives are in stored order and byte order.
pub(crate) struct Chain {
    /// In the order of encoding.
    stages: Vec<Stage>,
    decoded: Size,
    item_size: Option<usize>,
    stored: Size,
    /// The first stage is a shuffle by the item size, which the caller undoes as it scatters.
    leaves_shuffled: bool,
    writable: Result<()>,
}

/// The chains whose stored objects can be read in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// No codec changes the bytes.
    Raw,
    /// Blosc and nothing else.
    Blosc,
    /// Blosc, then a checksum at the end. It is fetched whole, but still decoded in part.
    CheckedBlosc(Checksum),
    Other,
}

#[derive(Debug)]
pub(crate) struct Decoded<'a> {
    /// The whole chunk, or at least the leading bytes that were needed.
    pub bytes: &'a [u8],
    /// The whole chunk is there, but still shuffled by its item size.
    pub shuffled: bool,
}

impl Chain {
    /// `decoded_len` is the size of a chunk, unless its items vary in length.
    pub(crate) fn new(
        codecs: &[Codec],
        descr: &Descr,
        decoded_len: Option<usize>,
    ) -> Result<Chain> {
        Chain::with_shaped(codecs, descr, decoded_len, &mut |codec, _, _| Err(codec.unsupported()))
    }

    pub(crate) fn with_shaped(
        codecs: &[Codec],
        descr: &Descr,
        decoded_len: Option<usize>,
        shaped: MakeShaped,
    ) -> Result<Chain> {
        for unknown in codecs.iter().filter(|codec| codec.is_unknown()) {
            // No codec from bytes to bytes makes Python objects.
            if matches!(descr.data_type, DataType::Unsupported(_)) {
                return Err(unknown.unsupported());
            }
            unknown.registered()?;
        }
        let decoded = decoded_len.map_or(Size::AtMost(Size::LIMIT), Size::Exact);
        let (mut flow, mut stored, mut stages) = (Flow::new(descr), decoded, Vec::new());
        for codec in codecs {
            let stage = limit(stored).and_then(|size| Stage::new(codec, &flow, size, shaped));
            if let Some(stage) = stage.map_err(|error| error.context(codec.name()))? {
                stored = stage.stored_size();
                stages.push(stage);
            }
            flow.pass(codec);
        }
        let leaves_shuffled = matches!(stages.first(), Some(Stage { action: Action::Shuffle(size), .. })
            if descr.data_type.item_size() == Some(*size));
        let writable = bind(codecs, descr).and_then(|bound| bound.iter().try_for_each(check_lzma));
        let writable = stages.iter().fold(writable, |writable, stage| match &stage.action {
            Action::Shaped(codec) => writable.and(codec.check_writable()),
            _ => writable,
        });
        let item_size = descr.data_type.item_size();
        Ok(Chain { stages, decoded, item_size, stored, leaves_shuffled, writable })
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        self.writable.clone()
    }

    /// No sound stored object is longer.
    pub(crate) fn max_stored_len(&self) -> u64 {
        self.stored.max() as u64
    }

    /// The length of every stored object, if the codecs fix it.
    pub(crate) fn exact_stored_len(&self) -> Option<usize> {
        if let Size::Exact(len) = self.stored { Some(len) } else { None }
    }

    pub(crate) fn form(&self) -> Form {
        let mut actions = self.stages.iter().map(|stage| &stage.action);
        let Some(first) = actions.next() else { return Form::Raw };
        let is_blosc = matches!(first, Action::Compress { compression: Compression::Blosc(_), .. });
        match (actions.next(), actions.next()) {
            (None, _) if is_blosc => Form::Blosc,
            (Some(&Action::Checksum { algorithm, at_end: true }), None) if is_blosc => {
                Form::CheckedBlosc(algorithm)
            }
            _ => Form::Other,
        }
    }

    /// Decodes a stored object and checks its size. It may leave out items that are not `wanted`,
    /// where that skips no checksum of theirs.
    pub(crate) fn decode<'a>(
        &self,
        stored: &'a [u8],
        wanted: Option<&Walk>,
        scratch: &'a mut ChainScratch,
    ) -> Result<Decoded<'a>> {
        let shuffled = self.leaves_shuffled;
        let stages = &self.stages[usize::from(shuffled)..];
        let needed = match (wanted, self.item_size, self.decoded) {
            (Some(walk), Some(size), Size::Exact(len)) => {
                Some(walk.end() * size).filter(|&end| end < len)
            }
            _ => None,
        };
        let decoded = if stages.is_empty() {
            self.decoded.check(stored.len()).map(|()| stored)
        } else {
            scratch.run(stored, stages.iter().rev(), |stage, src, out, contexts| {
                // Every other stage feeds one that needs all of its result.
                let gives_items = std::ptr::eq(stage, &self.stages[0]);
                let (wanted, needed) = if gives_items { (wanted, needed) } else { (None, None) };
                stage.decode(src, wanted, needed, out, contexts)
            })
        };
        match decoded {
            Ok(bytes) => Ok(Decoded { bytes, shuffled }),
            Err(error) => refuse_lfs_pointer(stored).and(Err(error)),
        }
    }

    pub(crate) fn encode<'a>(
        &self,
        chunk: &'a [u8],
        scratch: &'a mut ChainScratch,
    ) -> Result<&'a [u8]> {
        // The compressors trust their settings.
        self.check_writable()?;
        if !self.stages.is_empty() {
            self.decoded.check(chunk.len())?;
        }
        scratch.run(chunk, self.stages.iter(), |stage, src, out, contexts| {
            match stage.encode(src, out, contexts) {
                Ok(len) => Ok(Produced::InOutput(0..len)),
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    Err(error.with_kind(ErrorKind::InvalidInput))
                }
                Err(error) => Err(error),
            }
        })
    }
}

/// Holds what passes between two codecs to the limit on a chunk.
fn limit(size: Size) -> Result<Size> {
    let max_len = Size::LIMIT + MAX_OVERHEAD;
    match size {
        Size::Exact(len) if len > max_len => Err(Error::too_large(format_args!(
            "a chunk has {len} bytes, which is more than the limit of 2 GiB"
        ))),
        _ => Ok(size.map(|len| len.min(max_len))),
    }
}

fn check_lzma(codec: &Codec) -> Result<()> {
    let CodecKind::Compress(Compression::Lzma(settings)) = &codec.0 else { return Ok(()) };
    lzma::check(settings).map_err(|error| error.context(codec.name()))
}

/// The buffers and compressor contexts of one thread.
#[derive(Default)]
pub(crate) struct ChainScratch {
    /// Holds the latest result.
    front: Vec<u8>,
    back: Vec<u8>,
    pub contexts: Contexts,
}

impl ChainScratch {
    /// Frees what an unusually large chunk left behind.
    pub(crate) fn trim(&mut self) {
        const MAX_RETAINED_BYTES: usize = (16 << 20) + 1;
        for buffer in [&mut self.front, &mut self.back] {
            if buffer.capacity() > MAX_RETAINED_BYTES {
                *buffer = Vec::new();
            }
        }
        self.contexts.zstd.trim(MAX_RETAINED_BYTES);
    }

    /// Hands each stage the result of the one before. A chain that writes once uses one buffer.
    fn run<'a, 's>(
        &'a mut self,
        input: &'a [u8],
        stages: impl Iterator<Item = &'s Stage>,
        apply: impl Fn(&Stage, &[u8], &mut Vec<u8>, &mut Contexts) -> Result<Produced>,
    ) -> Result<&'a [u8]> {
        let ChainScratch { front, back, contexts } = self;
        let (mut buffered, mut range): (bool, Range<usize>) = (false, 0..input.len());
        for stage in stages {
            let (src, out) = if buffered { (&front[..], &mut *back) } else { (input, &mut *front) };
            let produced = apply(stage, &src[range.clone()], out, contexts);
            range = match produced.map_err(|error| error.context(&stage.name))? {
                Produced::InSource(part) => range.start + part.start..range.start + part.end,
                Produced::InOutput(part) => {
                    if buffered {
                        std::mem::swap(front, back);
                    }
                    buffered = true;
                    part
                }
            };
        }
        Ok(if buffered { &front[range] } else { &input[range] })
    }
}

#[cfg(test)]
mod tests;
