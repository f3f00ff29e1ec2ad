//! What a thread keeps from one block to the next.

use crate::codec::scratch::ScratchBuf;

/// The buffers in which one thread takes blocks apart and puts them together.
#[derive(Default)]
pub(crate) struct Scratch {
    /// A block as its streams hold it.
    pub(super) shuffled: ScratchBuf,
    /// The byte planes of a bit-shuffled block.
    pub(super) planes: ScratchBuf,
    pub(super) zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Scratch {
    pub fn trim(&mut self) {
        self.shuffled.trim();
        self.planes.trim();
    }
}
