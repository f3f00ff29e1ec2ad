//! A shard that is at hand, in a file or in memory.

use std::sync::Arc;

use crate::chunks::section::Section;
use crate::codec::{ShardIndex, ShardLayout};
use crate::error::{Error, Result, refuse_lfs_pointer};
use crate::store::ReadAt;

/// Enough of an object to tell a Git LFS pointer.
const POINTER_HEAD: u64 = 32;

pub(in crate::chunks) struct OpenShard {
    stored: Arc<dyn ReadAt>,
    index: Arc<ShardIndex>,
}

impl OpenShard {
    /// `stored` needs to hold only the chunks that are asked for.
    pub fn new(stored: Arc<dyn ReadAt>, index: Arc<ShardIndex>) -> OpenShard {
        OpenShard { stored, index }
    }

    pub fn read(layout: &ShardLayout, stored: Arc<dyn ReadAt>) -> Result<OpenShard> {
        let index = Arc::new(read_index(layout, &*stored)?);
        Ok(OpenShard { stored, index })
    }

    pub fn index(&self) -> &Arc<ShardIndex> {
        &self.index
    }

    /// `None` is an absent chunk.
    pub fn chunk(&self, slot: usize) -> Result<Option<Section<&dyn ReadAt>>> {
        Ok(self.index.get(slot)?.map(|range| Section { whole: &*self.stored, range }))
    }
}

pub(super) fn read_index(layout: &ShardLayout, stored: &dyn ReadAt) -> Result<ShardIndex> {
    let size = stored.size();
    let decoded = layout.index_range(size).and_then(|range| match stored.lend(range.clone()) {
        Some(bytes) => layout.decode_index(bytes, size),
        None => layout.decode_index(&copy_of(&Section { whole: stored, range })?, size),
    });
    decoded.map_err(|error| {
        let head = copy_of(&Section { whole: stored, range: 0..POINTER_HEAD });
        head.ok().and_then(|head| refuse_lfs_pointer(&head).err()).unwrap_or(error)
    })
}

/// Appends all of `stored` to `bytes`.
pub(super) fn append_to(bytes: &mut Vec<u8>, stored: &dyn ReadAt) -> Result<()> {
    let (start, len) = (bytes.len(), usize::try_from(stored.size()).unwrap_or(usize::MAX));
    bytes.try_reserve(len).map_err(Error::too_large)?;
    if let Some(lent) = stored.lend(0..stored.size()) {
        bytes.extend_from_slice(lent);
        return Ok(());
    }
    bytes.resize(start + len, 0);
    stored.read_at(0, &mut bytes[start..])
}

pub(super) fn copy_of(stored: &dyn ReadAt) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    append_to(&mut bytes, stored).map(|()| bytes)
}
