//! The chunks of one array: where they lie and how they are encoded.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use super::extent::{Extent, FileRange};
use super::grid::Coords;
use super::map::{ChunkMap, Shards};
use super::table::ChunkTable;
use crate::codec::{Output, Pipeline};
use crate::dtype::DataType;
use crate::engine::{Budgets, Engine, Fetched, StoreClient, on_threads};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::ArrayMetadata;
use crate::remedy;
use crate::selection::{ChunkSelection, Plan, Region};
use crate::slab::Slab;
use crate::store::{ByteRange, ReadAt, join};

/// Up to this size, handing a chunk to a thread costs more than decoding it on the spot.
const INLINE_BYTES: u64 = 32 << 10;
/// Planning this many listed positions takes about as long as a time slice.
const INLINE_POSITIONS: u64 = 64 << 10;
/// Planning a region takes about as long as this many of them.
const REGION_POSITIONS: u64 = 32;
/// Chunks that decode to less than this are not worth sharing among threads.
pub(super) const MIN_SHARED_BYTES: u64 = 512 << 10;
/// The limit on a decoded chunk, and room for a codec's overhead.
const MAX_STORED_CHUNK: u64 = 3 << 30;

/// An array as it was at one moment.
pub(crate) struct ArraySnapshot {
    pub client: Arc<StoreClient>,
    /// The array's folder.
    pub folder: String,
    pub metadata: ArrayMetadata,
    map: ChunkMap,
    /// Built on first use, so that an array which cannot be read opens.
    shards: OnceLock<Result<Box<Shards>>>,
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
        map: ChunkMap,
    ) -> ArraySnapshot {
        let (shards, listing, pipeline, origin) = Default::default();
        ArraySnapshot { client, folder, metadata, map, shards, listing, pipeline, origin }
    }

    /// The same stored bytes, read as `metadata` says.
    pub fn viewed_as(&self, metadata: ArrayMetadata) -> ArraySnapshot {
        let (client, folder) = (self.client.clone(), self.folder.clone());
        ArraySnapshot::new(client, folder, metadata, self.map.clone())
    }

    /// The array with these stored objects, which are sorted. The others cost no request, and one of
    /// these that has gone is an error.
    pub fn with_listing(&self, stored: Arc<[Coords]>) -> Arc<ArraySnapshot> {
        Arc::new(ArraySnapshot { listing: Some(stored), ..self.viewed_as(self.metadata.clone()) })
    }

    /// Whether it knows which of its objects are stored.
    pub(super) fn has_listing(&self) -> bool {
        self.listing.is_some() || !matches!(self.map, ChunkMap::Keys)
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
        match &self.map {
            ChunkMap::Keys => self.client.describe(&self.folder),
            ChunkMap::File(file) => file.url(),
            ChunkMap::Table(table) => table.describe(""),
        }
    }

    /// The table of its references, if it has one.
    pub fn table(&self) -> Option<&Arc<dyn ChunkTable>> {
        if let ChunkMap::Table(table) = &self.map { Some(table) } else { None }
    }

    /// The budgets that its reads draw on.
    pub(super) fn budgets(&self) -> Result<Budgets> {
        let is_remote = self.table().is_some_and(|table| table.is_remote());
        self.client.budgets().map(|budgets| if is_remote { budgets.remote() } else { budgets })
    }

    pub fn is_sharded(&self) -> bool {
        self.metadata.shards.is_some()
    }

    /// Fails unless the array is sharded, in a way that can be read.
    pub fn shards(&self) -> Result<&Shards> {
        let Some(spec) = &self.metadata.shards else {
            return Err(Error::invalid("the array has no shards"));
        };
        let built =
            self.shards.get_or_init(|| Shards::new(spec, &self.metadata.chunks).map(Box::new));
        built.as_deref().map_err(|error| error.clone().at(self.url()))
    }

    pub fn plan(&self, region: &Region) -> Result<Plan> {
        self.plan_many(std::slice::from_ref(region))
    }

    fn plan_many(&self, regions: &[Region]) -> Result<Plan> {
        let plan = Plan::of_many(regions, &self.metadata.chunks);
        Ok(if self.is_sharded() { plan.in_shards(&self.shards()?.counts) } else { plan })
    }

    /// Plans regions whose values follow each other: on a worker thread, if that takes long.
    pub(super) async fn plan_all(self: &Arc<Self>, regions: Vec<Region>) -> Result<Plan> {
        let work =
            regions.iter().map(|region| region.listed_len().saturating_add(REGION_POSITIONS));
        if work.fold(0, u64::saturating_add) <= INLINE_POSITIONS {
            return self.plan_many(&regions);
        }
        let array = self.clone();
        self.client.engine()?.compute(move || array.plan_many(&regions)).await
    }

    /// Where an object lies, unless it is known to be absent.
    pub(super) fn locate(&self, coords: &[u64]) -> Option<Extent> {
        if let ChunkMap::File(file) = &self.map {
            let is_first = coords.iter().all(|&coord| coord == 0);
            return is_first.then(|| Extent::in_file(self.client.clone(), file.clone()));
        }
        if let Some(listing) = &self.listing {
            listing.binary_search_by(|stored| stored[..].cmp(coords)).ok()?;
        }
        Some(self.extent_at_key(coords))
    }

    /// Where a chunk of an array in a single file lies.
    pub fn file_range(&self, coords: &[u64]) -> Option<Arc<dyn FileRange>> {
        self.locate(coords)?.file().cloned()
    }

    pub(super) fn extent_at_key(&self, coords: &[u64]) -> Extent {
        let (client, is_listed) = (self.client.clone(), self.listing.is_some());
        match self.table() {
            Some(table) => {
                let key = self.metadata.key_encoding.key(coords);
                Extent::in_table(client, table.clone(), coords.to_vec(), key, is_listed)
            }
            None => Extent::at_key(client, self.key(coords), is_listed),
        }
    }

    /// Whether its objects are read with blocking calls.
    pub fn is_local(&self) -> bool {
        match &self.map {
            ChunkMap::Keys => self.client.store.direct().is_some(),
            ChunkMap::File(file) => file.is_local(),
            ChunkMap::Table(_) => false,
        }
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

    /// The same for an object that is fetched whole. A shard, or a codec that hyperslab lacks, has
    /// no limit of its own.
    pub(super) fn object_limit(&self) -> u64 {
        self.limit().ok().filter(|_| !self.is_sharded()).unwrap_or(MAX_STORED_CHUNK)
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
        matches!(self.map, ChunkMap::File(_))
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
        if let Some(extent) = self.locate(coords) {
            let reply = extent.fetch(ByteRange::All, self.object_limit()).await;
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

    /// Whether so many chunks are worth sharing among threads.
    pub(super) fn is_worth_sharing(&self, count: usize) -> bool {
        count > 1 && self.chunk_bytes().saturating_mul(count as u64) >= MIN_SHARED_BYTES
    }

    /// Does work on each of `count` chunks that are in memory, on as many threads as are worth it.
    pub(super) async fn for_chunks(
        &self,
        engine: &Engine,
        count: usize,
        work: impl Fn(usize) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        match count {
            0 => Ok(()),
            _ if self.is_worth_sharing(count) => on_threads(engine.pool(), count, work).await,
            _ => self.compute_chunks(count, move || (0..count).try_for_each(work)).await,
        }
    }

    /// Does work on a shard, which blocks if that is a local file.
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
            let origin = match &self.map {
                ChunkMap::Keys => self.client.origin,
                ChunkMap::File(file) => file.origin(),
                ChunkMap::Table(table) => table.origin(),
            };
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
