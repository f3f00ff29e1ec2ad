//! A range of an object, seen as an object.

use std::ops::{Deref, Range};

use crate::error::{Error, Result};
use crate::store::{ReadAt, Uninit};

pub(super) struct Section<T> {
    pub whole: T,
    pub range: Range<u64>,
}

impl<T> Section<T> {
    fn outer(&self, offset: u64, len: u64) -> Option<Range<u64>> {
        let start = self.range.start.checked_add(offset)?;
        start.checked_add(len).filter(|&end| end <= self.range.end).map(|end| start..end)
    }
}

impl<T: Deref<Target: ReadAt> + Send + Sync> ReadAt for Section<T> {
    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        let range = self.outer(offset, buffer.len() as u64);
        let range = range.ok_or_else(|| Error::corrupt("the chunk is truncated"))?;
        self.whole.read_uninit(range.start, buffer)
    }

    fn lend(&self, range: Range<u64>) -> Option<&[u8]> {
        self.whole.lend(self.outer(range.start, range.end.checked_sub(range.start)?)?)
    }
}
