//! The chunks of one array: where they lie and how they are encoded.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use crate::codec::Pipeline;
use crate::dtype::DataType;
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Mark, Result};
use crate::metadata::{ArrayMetadata, Codec};
use crate::store::join;

/// Up to this size, handing a chunk to a thread costs more than decoding it on the spot.
const TINY: u64 = 32 << 10;

/// An array as it was at one moment.
pub(crate) struct ArraySnapshot {
    pub client: Arc<StoreClient>,
    /// The array's folder.
    pub folder: String,
    pub metadata: ArrayMetadata,
    /// A layout's own key for an array that is one chunk.
    pub only_key: Option<String>,
    pipeline: OnceLock<Result<Pipeline>>,
    origin: OnceLock<u64>,
}

impl ArraySnapshot {
    pub fn new(
        client: Arc<StoreClient>,
        folder: String,
        metadata: ArrayMetadata,
        only_key: Option<String>,
    ) -> ArraySnapshot {
        ArraySnapshot {
            client,
            folder,
            metadata,
            only_key,
            pipeline: OnceLock::new(),
            origin: OnceLock::new(),
        }
    }

    /// Built on first use, so that an array which cannot be read still opens.
    pub fn pipeline(&self) -> Result<&Pipeline> {
        let built = self.pipeline.get_or_init(|| Pipeline::new(&self.metadata));
        built.as_ref().map_err(|error| error.clone().at(self.url()))
    }

    /// The array, as messages name it.
    pub fn url(&self) -> String {
        self.client.describe(&self.folder)
    }

    pub fn key(&self, coords: &[u64]) -> String {
        self.only_key
            .clone()
            .unwrap_or_else(|| join(&self.folder, &self.metadata.chunk_key(coords)))
    }

    /// The most bytes that a stored chunk may have. It leaves room to recognise a small stand-in.
    pub fn limit(&self) -> Result<u64> {
        Ok(self.pipeline()?.max_stored_len().max(4096))
    }

    /// What one value is taken to need. Any of them may be the fill value, however long that is.
    pub fn item_bytes(&self) -> u64 {
        let fill = self.metadata.fill.as_ref().map_or(0, |fill| fill.item(0).len());
        item_bytes(&self.metadata.descr.data_type).max(fill as u64)
    }

    /// Whether it is an array of a single file, and no Zarr array that was zipped.
    pub fn is_whole_file(&self) -> bool {
        let ArrayMetadata { shape, chunks, fill, codecs, .. } = &self.metadata;
        let is_one_chunk = shape.iter().zip(chunks).all(|(&len, &chunk)| len.max(1) == chunk);
        let is_plain = fill.is_none() && codecs.iter().all(Codec::is_private);
        self.client.is_layout && is_one_chunk && is_plain
    }

    /// Names the chunk in an error. One that is longer than its metadata allows is damaged.
    pub fn error_at_key(&self, key: &str, error: Error) -> Error {
        let error = error.at(self.client.describe(key));
        if error.is(Mark::Oversized) { error.with_kind(ErrorKind::Corrupt) } else { error }
    }

    /// Decodes or encodes one chunk.
    pub async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Pipeline) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let pipeline = self.pipeline()?;
        if pipeline.chunk_bytes() <= TINY && self.metadata.descr.data_type.item_size().is_some() {
            tokio::task::coop::consume_budget().await;
            return work(pipeline);
        }
        let chunks = self.clone();
        self.client.engine()?.compute(move || work(chunks.pipeline()?)).await
    }

    /// Equal for arrays that may share cached chunks.
    pub(super) fn origin(&self) -> u64 {
        *self.origin.get_or_init(|| {
            let ArrayMetadata { chunks, descr, order, codecs, .. } = &self.metadata;
            let mut hasher = DefaultHasher::new();
            (self.client.origin, chunks, format!("{descr:?}{order:?}{codecs:?}")).hash(&mut hasher);
            hasher.finish()
        })
    }
}

/// The bytes that one value takes in a slab, or a guess for types of variable length.
pub(crate) fn item_bytes(data_type: &DataType) -> u64 {
    data_type.item_size().unwrap_or(if data_type.packed_bits().is_some() { 1 } else { 64 }) as u64
}

pub(crate) fn missing_chunk() -> Error {
    Error::new(ErrorKind::MissingChunk, "the chunk is absent, and the option `strict` is on")
}
