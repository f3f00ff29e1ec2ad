//! Arrays of one chunk that is cheap to read only from front to back, such as a deflated one.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::chunks::extent::{Extent, FileRange, RANGE_BYTES};
use crate::chunks::map::ChunkMap;
use crate::chunks::shard::Spool;
use crate::chunks::snapshot::ArraySnapshot;
use crate::error::Result;
use crate::store::{BoxFuture, ReadAt, Uninit, blocking};

impl ArraySnapshot {
    fn sequential_chunk(&self) -> Option<Extent> {
        let first = self.is_whole_file().then(|| self.locate(&vec![0; self.metadata.shape.len()]));
        first.flatten().filter(Extent::is_sequential)
    }

    /// Whether a read that starts before the last one ended must pass over all before it.
    pub fn is_sequential(&self) -> bool {
        self.sequential_chunk().is_some()
    }

    /// The same array, fit to be read in any order. A sequential one is put in a temporary file for that.
    pub async fn spooled(self: &Arc<Self>) -> Result<Arc<ArraySnapshot>> {
        let Some(chunk) = self.sequential_chunk() else { return Ok(self.clone()) };
        let Some(file) = chunk.file() else { return Ok(self.clone()) };
        let (spool, size) = (Arc::new(Spool::default()), file.size());
        let fill = async {
            let _alone = chunk.lock_if_sequential().await;
            for start in (0..size).step_by(RANGE_BYTES as usize) {
                let bytes = file.fetch(start..size.min(start + RANGE_BYTES)).await?;
                let spool = spool.clone();
                blocking(move || spool.append(&bytes)).await?;
            }
            Ok(())
        };
        fill.await.map_err(|error| chunk.name_in(error))?;
        let map =
            ChunkMap::File(Arc::new(Spooled { spool, url: file.url(), origin: file.origin() }));
        let (client, folder) = (self.client.clone(), self.folder.clone());
        Ok(Arc::new(ArraySnapshot::new(client, folder, self.metadata.clone(), map)))
    }
}

struct Spooled {
    spool: Arc<Spool>,
    url: String,
    origin: u64,
}

impl ReadAt for Spooled {
    fn size(&self) -> u64 {
        self.spool.size()
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        self.spool.read_uninit(offset, buffer)
    }
}

impl FileRange for Spooled {
    fn url(&self) -> String {
        self.url.clone()
    }

    fn origin(&self) -> u64 {
        self.origin
    }

    fn is_local(&self) -> bool {
        true
    }

    fn is_mapped(&self) -> bool {
        false
    }

    fn fetch(&self, range: Range<u64>) -> BoxFuture<'_, Bytes> {
        Box::pin(self.spool.clone().read(range))
    }
}
