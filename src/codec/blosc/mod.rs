//! Blosc 1 frames. The reader is our own, so that it can decode single blocks.
//!
//! A frame is a header, a table of offsets, and blocks. Each block is shuffled by itself and
//! compressed as one stream, or as one stream for each byte of an item.

mod block;
mod buffers;
mod ffi;
mod frame;
#[cfg(test)]
mod tests;
mod writer;

pub(super) use buffers::Scratch;
use frame::damaged;
pub(super) use frame::{Frame, HEADER_LEN, Header};
pub(super) use writer::{Input, Writer};

use super::reader::Reader;
use super::scratch::{self, Slot};
use super::streams::{self, Contexts};
use crate::error::Result;
use crate::metadata::BloscSettings;

thread_local!(static SCRATCH: Slot<Scratch> = const { Slot::new(None) });

/// Replaces the content of `out` with all that `frame` holds, which may be up to `max_len` bytes.
pub(crate) fn decode(
    frame: &[u8],
    out: &mut Vec<u8>,
    max_len: usize,
    contexts: &mut Contexts,
) -> Result<()> {
    let header = Header::parse(frame, frame.len() as u64)?;
    if header.len > max_len {
        let len = header.len;
        return Err(damaged(format_args!("it decodes to {len} bytes, but at most {max_len} fit")));
    }
    out.truncate(header.len);
    if header.is_plain() {
        streams::sized(out, header.len)?.copy_from_slice(&frame[HEADER_LEN..][..header.len]);
        return Ok(());
    }
    let (mut reader, frame) = (Reader::of_bytes(frame), Frame::parse(header, frame)?);
    let out = streams::sized(out, header.len)?;
    scratch::with_local(&SCRATCH, Scratch::trim, |scratch| {
        for index in 0..header.blocks() {
            let bytes = header.decoded_range(index);
            let block = frame.block(index, 0..bytes.len(), &mut reader, scratch, contexts)?;
            block.unshuffle(&mut out[bytes]);
        }
        Ok(())
    })
}

/// Replaces the content of `out` with a frame that holds `chunk`.
pub(crate) fn encode(
    chunk: &[u8],
    item_size: usize,
    settings: &BloscSettings,
    out: &mut Vec<u8>,
) -> Result<()> {
    let writer = Writer::new(chunk.len(), item_size, settings)?;
    let space = streams::sized(out, writer.max_len())?;
    let len = scratch::with_local(&SCRATCH, Scratch::trim, |scratch| {
        writer.write(Input::Bytes(chunk), space, scratch)
    })?;
    out.truncate(len);
    Ok(())
}
