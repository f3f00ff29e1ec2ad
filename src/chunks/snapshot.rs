//! The chunks of one array: where they lie and how they are encoded.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use super::extent::Extent;
use super::grid::Coords;
use super::map::{ChunkMap, ChunkTable, Shards};
use crate::codec::{Output, Pipeline};
use crate::dtype::DataType;
use crate::engine::{Fetched, StoreClient};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::ArrayMetadata;
use crate::remedy;
use crate::selection::{ChunkSelection, Plan, Region};
use crate::slab::Slab;
use crate::store::{ByteRange, ReadAt, join};

/// Up to this size, handing a chunk to a thread costs more than decoding it on the spot.
const INLINE_BYTES: u64 = 32 << 10;
/// The limit on a decoded chunk, and room for a codec's overhead.
const MAX_STORED_CHUNK: u64 = 3 << 30;

/// An array as it was at one moment.
pub(crate) struct ArraySnapshot {
    pub client: Arc<StoreClient>,
    /// The array's folder.
    pub folder: String,
    pub metadata: ArrayMetadata,
    map: ChunkMap,
    /// The stored objects, sorted, if they are known.
    listing: Option<Arc<[Coords]>>,
    pipeline: OnceLock<Pipeline>,
    origin: OnceLock<u64>,
}

impl ArraySnapshot {
    pub fn new(
        client: Arc<StoreClient>,
        folder: String,
        metadata: ArrayMetadata,
        table: Option<Arc<dyn ChunkTable>>,
    ) -> ArraySnapshot {
        let map = match (table, &metadata.shards) {
            (Some(table), _) => ChunkMap::Table(table),
            (None, Some(spec)) => ChunkMap::Shards(Box::new((spec.clone(), OnceLock::new()))),
            (None, None) => ChunkMap::Keys,
        };
        let (listing, pipeline, origin) = Default::default();
        ArraySnapshot { client, folder, metadata, map, listing, pipeline, origin }
    }

    /// The same stored bytes, read as `metadata` says.
    pub fn viewed_as(&self, metadata: ArrayMetadata) -> ArraySnapshot {
        let (client, folder) = (self.client.clone(), self.folder.clone());
        ArraySnapshot::new(client, folder, metadata, self.table().cloned())
    }

    /// The array with these stored objects, which are sorted. The others cost no request, and one of
    /// these that has gone is an error.
    pub fn with_listing(&self, stored: Arc<[Coords]>) -> Arc<ArraySnapshot> {
        Arc::new(ArraySnapshot { listing: Some(stored), ..self.viewed_as(self.metadata.clone()) })
    }

    /// Whether it knows which of its objects are stored.
    pub(super) fn has_listing(&self) -> bool {
        self.listing.is_some() || self.table().is_some()
    }

    /// Built on first use, so that an array which cannot be read still opens. A failure is not kept,
    /// since the codec that was lacking may yet be registered.
    pub fn pipeline(&self) -> Result<&Pipeline> {
        if let Some(built) = self.pipeline.get() {
            return Ok(built);
        }
        let built = Pipeline::new(&self.metadata).map_err(|error| error.at(self.url()))?;
        Ok(self.pipeline.get_or_init(|| built))
    }

    /// The array, as messages name it.
    pub fn url(&self) -> String {
        self.table().map_or_else(|| self.client.describe(&self.folder), |table| table.url())
    }

    pub fn table(&self) -> Option<&Arc<dyn ChunkTable>> {
        match &self.map {
            ChunkMap::Table(table) => Some(table),
            _ => None,
        }
    }

    pub fn is_sharded(&self) -> bool {
        matches!(self.map, ChunkMap::Shards(..))
    }

    /// Fails unless the array is sharded, in a way that can be read.
    pub fn shards(&self) -> Result<&Shards> {
        let ChunkMap::Shards(sharding) = &self.map else {
            return Err(Error::invalid("the array has no shards"));
        };
        let (spec, shards) = &**sharding;
        let built = shards.get_or_init(|| Shards::new(spec, &self.metadata.chunks));
        built.as_ref().map_err(|error| error.clone().at(self.url()))
    }

    pub fn plan(&self, region: &Region) -> Result<Plan> {
        let plan = Plan::new(region, &self.metadata.chunks);
        Ok(if self.is_sharded() { plan.in_shards(&self.shards()?.counts) } else { plan })
    }

    /// Where an object lies, unless it is known to be absent.
    pub(super) fn locate(&self, coords: &[u64]) -> Option<Extent> {
        if let Some(table) = self.table() {
            return Some(Extent::in_file(self.client.clone(), table.locate(coords)?));
        }
        if let Some(listing) = &self.listing {
            listing.binary_search_by(|stored| stored[..].cmp(coords)).ok()?;
        }
        Some(self.extent_at_key(coords))
    }

    pub(super) fn extent_at_key(&self, coords: &[u64]) -> Extent {
        Extent::at_key(self.client.clone(), self.key(coords), self.listing.is_some())
    }

    /// Whether its objects are read with blocking calls.
    pub fn is_local(&self) -> bool {
        let first = self.table().and_then(|_| self.locate(&vec![0; self.metadata.shape.len()]));
        first.map_or_else(|| self.client.store.direct().is_some(), |first| first.is_local())
    }

    /// The bytes of an object's values, or `u64::MAX` if they are more.
    pub fn object_bytes(&self) -> u64 {
        self.metadata.object_shape().iter().copied().fold(self.item_bytes(), u64::saturating_mul)
    }

    /// The same, of one chunk.
    pub fn chunk_bytes(&self) -> u64 {
        self.metadata.chunks.iter().copied().fold(self.item_bytes(), u64::saturating_mul)
    }

    /// The key of an object.
    pub fn key(&self, coords: &[u64]) -> String {
        join(&self.folder, &self.metadata.key_encoding.key(coords))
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

    /// Whether [`item_bytes`](Self::item_bytes) is a guess.
    pub fn has_variable_items(&self) -> bool {
        matches!(self.metadata.descr.data_type, DataType::String | DataType::Bytes)
    }

    /// Whether it is an array of a single file, and no Zarr array that was zipped.
    pub fn is_whole_file(&self) -> bool {
        self.table().is_some()
    }

    /// Names the object at `coords` in an error.
    pub fn error_at(&self, coords: &[u64], error: Error) -> Error {
        self.locate(coords).unwrap_or_else(|| self.extent_at_key(coords)).name_in(error)
    }

    /// Names a chunk of a shard in an error.
    pub(super) fn error_in_slot(&self, slot: usize, error: Error) -> Error {
        let Ok(shards) = self.shards() else { return error };
        error.context(format_args!("chunk {:?} of this shard", shards.layout.coords(slot)))
    }

    /// The same, by the chunk's coordinates in the array.
    pub fn error_in_chunk(&self, chunk: &[u64], error: Error) -> Error {
        let Ok(shards) = self.shards() else { return error };
        self.error_in_slot(shards.slot(chunk), error)
    }

    /// Refuses a chunk that its shard's index makes longer than it can be.
    pub fn check_stored_len(&self, len: u64) -> Result<()> {
        let limit = self.limit().unwrap_or(MAX_STORED_CHUNK);
        if len > limit {
            return Err(Error::corrupt(format_args!(
                "the shard's index gives a chunk {len} bytes, but at most {limit} fit"
            )));
        }
        Ok(())
    }

    /// Decodes the first items of a chunk, this many along each axis, and checks them.
    pub fn decode_corner(
        &self,
        stored: &dyn ReadAt,
        lengths: &[u64],
    ) -> Result<(Slab, ChunkSelection)> {
        let region = Region::from_ranges(lengths.iter().map(|&len| 0..len));
        let selection = Plan::new(&region, &self.metadata.chunks).task(0).selection;
        let output = Output::new(self.metadata.descr.data_type.clone(), region.shape(), 1, None)?;
        self.pipeline()?
            .read(stored, &output.claim(0, selection.clone()).ok_or_else(Error::task_lost)?)?;
        Ok((output.finish()?, selection))
    }

    /// Refuses an absent chunk, if the caller asked for that.
    pub(super) fn check_may_be_absent(&self) -> Result<()> {
        let problem = format!("the chunk is absent, and {} is set", remedy::switch("strict"));
        if self.client.policy.strict {
            Err(Error::new(ErrorKind::MissingChunk, problem))
        } else {
            Ok(())
        }
    }

    pub fn allow_absent(&self, coords: &[u64]) -> Result<()> {
        self.check_may_be_absent().map_err(|error| self.error_at(coords, error))
    }

    /// An object as it is stored, never from the cache.
    pub async fn fetch_object(&self, coords: &[u64]) -> Result<Option<Fetched>> {
        // A shard, or a codec that hyperslab lacks, has no limit of its own.
        let limit = self.limit().ok().filter(|_| !self.is_sharded()).unwrap_or(MAX_STORED_CHUNK);
        if let Some(extent) = self.locate(coords) {
            let reply = extent.fetch(ByteRange::All, limit).await;
            if let Some(object) = reply.map_err(|error| extent.name_in(error))? {
                return Ok(Some(object));
            }
        }
        self.allow_absent(coords).map(|()| None)
    }

    /// Decodes or encodes one chunk.
    pub async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Pipeline) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let array = self.clone();
        self.compute_chunks(1, move || work(array.pipeline()?)).await
    }

    /// Does work on this many chunks: on a worker thread, unless they are tiny.
    pub(super) async fn compute_chunks<T: Send + 'static>(
        &self,
        count: usize,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let bytes = self.chunk_bytes().saturating_mul(count as u64);
        if bytes <= INLINE_BYTES && self.metadata.descr.data_type.item_size().is_some() {
            tokio::task::coop::consume_budget().await;
            return work();
        }
        self.client.engine()?.compute(work).await
    }

    /// The same for work on a shard, which blocks if that is a local file.
    pub(super) async fn compute_shard<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let count = if self.is_local() { usize::MAX } else { self.shards()?.layout.len() };
        self.compute_chunks(count, work).await
    }

    /// Equal for arrays that may share cached chunks. At another shape, a chunk had other rows.
    pub(super) fn cache_origin(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.origin(), &self.metadata.shape).hash(&mut hasher);
        hasher.finish()
    }

    /// Equal for arrays whose stored objects mean the same, so that their writes may merge.
    pub(super) fn origin(&self) -> u64 {
        *self.origin.get_or_init(|| {
            let ArrayMetadata { chunks, shards, descr, fill, order, codecs, .. } = &self.metadata;
            let mut hasher = DefaultHasher::new();
            let origin = self.table().map_or(self.client.origin, |table| table.origin());
            (
                origin,
                chunks,
                fill.as_ref().map(Slab::as_bytes),
                format!("{shards:?}{descr:?}{order:?}{codecs:?}"),
            )
                .hash(&mut hasher);
            hasher.finish()
        })
    }
}

/// The bytes that one value takes in a slab, or a guess for types of variable length.
pub(crate) fn item_bytes(data_type: &DataType) -> u64 {
    data_type.item_size().unwrap_or(if data_type.packed_bits().is_some() { 1 } else { 64 }) as u64
}
