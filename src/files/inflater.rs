//! Inflates a zip member or a gzipped file from front to back, in bounded memory.

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};

use bytes::{Buf, Bytes};

use super::blob::run;
use super::method::{Method, damaged};
use super::window::{RANGE_BYTES, Window};
use crate::error::{Error, Result};

/// The most that a caller should take at once.
pub(super) const STEP_BYTES: u64 = 2 << 20;
const LOCAL_RANGE_BYTES: u64 = 256 << 10;

pub(super) struct Inflater {
    stored: Window,
    method: Method,
    decoder: Box<dyn Read + Send>,
    /// Takes the stored bytes to the decoder, until it has had them all.
    feed: Option<Sender<Bytes>>,
    fed: u64,
    position: u64,
    crc: u32,
}

impl Inflater {
    /// `prefetched` are the first stored bytes.
    pub(super) fn new(stored: Window, method: Method, prefetched: Bytes) -> Inflater {
        let ((feed, later), fed) = (mpsc::channel(), prefetched.len() as u64);
        let decoder = method.decoder(Input { current: prefetched, later });
        let feed = (fed < stored.len()).then_some(feed);
        Inflater { stored, method, decoder, feed, fed, position: 0, crc: 0 }
    }

    /// How many bytes it has given.
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// The next `len` bytes, or fewer at the end, where the size and the checksum are checked.
    pub(super) async fn next(self, len: u64) -> Result<(Inflater, Bytes)> {
        run(self.stored.blob().is_local(), self.next_here(len)).await
    }

    /// The same, but for a local file it blocks, and needs no runtime.
    pub(super) async fn next_here(mut self, len: u64) -> Result<(Inflater, Bytes)> {
        let expected = self.method.size_and_crc();
        // One byte more shows a stream that goes on past its size.
        let len = match expected.map(|(size, _)| size - self.position) {
            Some(left) if left <= len => left.saturating_add(1),
            _ => len,
        };
        let (blob, mut content) = (self.stored.blob().clone(), Vec::new());
        content.try_reserve_exact(len.min(STEP_BYTES + 1) as usize).map_err(Error::too_large)?;
        loop {
            let inflate = move || self.inflate(len, &mut content).map(|done| (self, content, done));
            let is_done;
            (self, content, is_done) = blob.compute(inflate).await?;
            if is_done {
                break;
            }
            self.fetch().await?;
        }
        let has_ended = (content.len() as u64) < len;
        match expected {
            Some((size, _)) if self.position > size || (self.position < size && has_ended) => {
                Err(Error::corrupt(format_args!("it does not inflate to its size, {size} bytes")))
            }
            Some((size, crc)) if self.position == size && self.crc != crc => {
                Err(Error::corrupt("it is damaged: its CRC-32 does not match"))
            }
            _ => Ok((self, content.into())),
        }
    }

    /// Fills `content` up to `len` bytes or to the stream's end. Says false if the input ran out first.
    fn inflate(&mut self, len: u64, content: &mut Vec<u8>) -> Result<bool> {
        let start = content.len();
        let outcome = self.decoder.by_ref().take(len - start as u64).read_to_end(content);
        self.position += (content.len() - start) as u64;
        self.crc = zlib_rs::crc32::crc32(self.crc, &content[start..]);
        match outcome {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(false),
            outcome => outcome.map(|_| true).map_err(|cause| damaged(&cause)),
        }
    }

    async fn fetch(&mut self) -> Result<()> {
        let most = if self.stored.blob().is_local() { LOCAL_RANGE_BYTES } else { RANGE_BYTES };
        let len = most.min(self.stored.len() - self.fed);
        let bytes = self.stored.part(self.fed, len, "the read")?.read().await?;
        self.feed.as_ref().and_then(|feed| feed.send(bytes).ok()).ok_or_else(Error::task_lost)?;
        self.fed += len;
        self.feed.take_if(|_| self.fed == self.stored.len());
        Ok(())
    }
}

/// The stored bytes that have come. It says `WouldBlock` where more are to come.
struct Input {
    current: Bytes,
    later: Receiver<Bytes>,
}

impl BufRead for Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.current.is_empty() {
            self.current = match self.later.try_recv() {
                Ok(bytes) => bytes,
                Err(TryRecvError::Empty) => return Err(io::ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => Bytes::new(),
            };
        }
        Ok(&self.current)
    }

    fn consume(&mut self, len: usize) {
        self.current.advance(len);
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&len| self.consume(len))
    }
}
