//! Reads ranges of a stored object with as few copies and calls as it can.

use std::ops::Range;

use super::scratch::ScratchBuf;
use crate::error::{Error, Result};
use crate::store::{ReadAt, Uninit};

/// A read of this many bytes costs no more than a read of one.
const MIN_READ: u64 = 4096;

/// A view of a range of an object, which remembers what it read last.
pub(super) struct Reader<'a> {
    backing: Backing<'a>,
    /// The range that may be read.
    bounds: Range<u64>,
    /// The range that is in memory.
    held: Range<u64>,
}

enum Backing<'a> {
    Memory(&'a [u8]),
    Object(&'a dyn ReadAt, &'a mut ScratchBuf),
}

impl<'a> Reader<'a> {
    pub fn new(
        stored: &'a dyn ReadAt,
        bounds: Range<u64>,
        buffer: &'a mut ScratchBuf,
    ) -> Reader<'a> {
        match stored.lend(bounds.clone()) {
            Some(bytes) => Reader { backing: Backing::Memory(bytes), held: bounds.clone(), bounds },
            None => Reader { backing: Backing::Object(stored, buffer), held: 0..0, bounds },
        }
    }

    pub fn of_bytes(bytes: &'a [u8]) -> Reader<'a> {
        let all = 0..bytes.len() as u64;
        Reader { backing: Backing::Memory(bytes), held: all.clone(), bounds: all }
    }

    pub fn holds(&self, range: &Range<u64>) -> bool {
        self.held.start <= range.start && range.end <= self.held.end
    }

    /// The bytes of `range`, read now unless they are held.
    pub fn get(&mut self, range: Range<u64>) -> Result<&[u8]> {
        self.check(&range)?;
        let missing = !self.holds(&range);
        let bytes = match &mut self.backing {
            Backing::Memory(bytes) => *bytes,
            Backing::Object(stored, buffer) => {
                if missing {
                    let end = range.end.max(range.start + MIN_READ).min(self.bounds.end);
                    self.held = 0..0;
                    stored.read_at(range.start, buffer.take(len_of(&(range.start..end)))?)?;
                    self.held = range.start..end;
                }
                buffer.take(len_of(&self.held))?
            }
        };
        Ok(&bytes[(range.start - self.held.start) as usize..][..len_of(&range)])
    }

    /// Fills all of `target` from `offset`, without a stop in scratch memory.
    pub fn copy_to(&mut self, offset: u64, target: &mut Uninit) -> Result<()> {
        let range = offset..offset + target.len() as u64;
        self.check(&range)?;
        let whole = target.as_ptr_range();
        let filled = match self.backing {
            Backing::Object(stored, _) if !self.holds(&range) => {
                stored.read_uninit(offset, target)?
            }
            _ => target.write_copy_of_slice(self.get(range)?),
        };
        // Only the slice that comes back proves that the memory is initialized.
        assert!(filled.as_ptr_range() == (whole.start.cast()..whole.end.cast()));
        Ok(())
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start < self.bounds.start || range.end > self.bounds.end {
            let bounds = &self.bounds;
            return Err(Error::corrupt(format_args!("bytes {range:?} lie outside {bounds:?}")));
        }
        Ok(())
    }
}

/// A length too large for memory saturates, so that allocating it fails.
pub(super) fn len_of(range: &Range<u64>) -> usize {
    usize::try_from(range.end - range.start).unwrap_or(usize::MAX)
}
