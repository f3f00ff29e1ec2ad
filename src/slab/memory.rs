//! The bytes behind a slab, shared between its clones.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytes::Bytes;

use super::Filled;
use crate::error::Result;

#[derive(Clone)]
pub(super) enum Memory {
    Own(Arc<Filled>),
    /// The caller's bytes or a mapped file, which are never written to.
    Foreign(Bytes),
}

impl Memory {
    /// The buffer itself if nothing else refers to it.
    pub(super) fn try_unwrap(self) -> Result<Filled, Memory> {
        match self {
            Memory::Own(shared) => Arc::try_unwrap(shared).map_err(Memory::Own),
            foreign => Err(foreign),
        }
    }

    /// The bytes for writing, copied first if anything else refers to them.
    pub(super) fn make_mut(&mut self) -> Result<&mut [u8]> {
        if self.get_mut().is_none() {
            *self = Filled::copy_of(self.as_ref())?.into();
        }
        Ok(self.get_mut().unwrap_or_default())
    }

    fn get_mut(&mut self) -> Option<&mut [u8]> {
        match self {
            Memory::Own(shared) => Arc::get_mut(shared).map(Filled::deref_mut),
            Memory::Foreign(_) => None,
        }
    }
}

impl From<Filled> for Memory {
    fn from(filled: Filled) -> Memory {
        Memory::Own(Arc::new(filled))
    }
}

impl AsRef<[u8]> for Memory {
    fn as_ref(&self) -> &[u8] {
        match self {
            Memory::Own(filled) => filled,
            Memory::Foreign(bytes) => bytes,
        }
    }
}

/// The bytes of a former slab, free to be changed; see [`Slab::into_bytes_mut`].
///
/// They are aligned for the slab's type, and keep their address when this value moves.
///
/// [`Slab::into_bytes_mut`]: crate::Slab::into_bytes_mut
#[derive(Debug)]
pub struct SlabBytes(pub(super) Filled);

impl Deref for SlabBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for SlabBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl AsRef<[u8]> for SlabBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for SlabBytes {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl From<SlabBytes> for Bytes {
    fn from(bytes: SlabBytes) -> Bytes {
        Bytes::from_owner(bytes)
    }
}
