//! zarrs' side of the benchmark: its sync API, its async API, or a task for each chunk.

use std::{mem::ManuallyDrop, slice, sync::Arc};

use benchmark_native::protocol::{Job, Region, Result, in_tasks};
use benchmark_native::{cores, in_threads};
use object_store::aws::AmazonS3Builder;
use object_store::{
    ClientOptions, ObjectStore, http::HttpBuilder, local::LocalFileSystem, prefix::PrefixStore,
};
use tokio::runtime::{Handle, Runtime};
use unsafe_cell_slice::UnsafeCellSlice;
use zarrs::array::{Array, ArrayBytes, ArrayBytesFixedDisjointView, ArraySubset, CodecOptions};
use zarrs::filesystem::FilesystemStore;
use zarrs::storage::ReadableWritableListableStorage;
use zarrs::storage::storage_adapter::async_to_sync::{
    AsyncToSyncBlockOn, AsyncToSyncStorageAdapter,
};
use zarrs_object_store::AsyncObjectStore;

type AsyncStore = AsyncObjectStore<Box<dyn ObjectStore>>;
type AsyncArray = Arc<Array<AsyncStore>>;

struct Runner {
    job: Job,
    runtime: Runtime,
    options: CodecOptions,
    regions: Vec<ArraySubset>,
    at_once: usize,
    /// The values to write; `None` in a read.
    input: Option<&'static [u8]>,
}

fn main() -> Result<()> {
    let job = Job::from_stdin()?;
    let requests: Option<usize> = job.get("requests")?;
    let regions: Vec<Region> = job.get("regions")?;
    let writes = job.get::<String>("action")? == "write";
    let runner = Runner {
        runtime: Runtime::new()?,
        options: CodecOptions::default()
            .with_store_empty_chunks(true)
            .with_concurrent_target(requests.unwrap_or_else(cores)),
        regions: regions.iter().map(|region| ArraySubset::new_with_ranges(region)).collect(),
        at_once: job.get("at_once")?,
        input: if writes { Some(job.input()?.leak()) } else { None },
        job,
    };
    match std::env::args().nth(1).as_deref() {
        Some("sync") => runner.run_sync(),
        Some("async") => runner.run_async(async |array| runner.in_one_call(array).await),
        Some("by-chunk") => runner.run_async(async |array| runner.by_chunk(array).await),
        _ => Err("usage: zarrs sync|async|by-chunk < JOB".into()),
    }
}

struct BlockOn(Handle);

impl AsyncToSyncBlockOn for BlockOn {
    fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.0.block_on(future)
    }
}

impl Runner {
    fn object_store(&self, place: &str) -> Result<Arc<AsyncStore>> {
        let store: Box<dyn ObjectStore> = if let Some(path) = place.strip_prefix("s3://") {
            let (bucket, prefix) = path.split_once('/').ok_or("no prefix")?;
            let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
            let s3 = builder.with_allow_http(true).with_unsigned_payload(true).build()?;
            Box::new(PrefixStore::new(s3, prefix))
        } else if place.contains("://") {
            let options = ClientOptions::new().with_allow_http(true);
            Box::new(HttpBuilder::new().with_url(place).with_client_options(options).build()?)
        } else {
            Box::new(LocalFileSystem::new_with_prefix(place)?.with_fsync(self.job.get("fsync")?))
        };
        Ok(Arc::new(AsyncObjectStore::new(store)))
    }

    fn run_sync(&self) -> Result<()> {
        let open = |place: &str| {
            // zarrs' own file store writes in place, which would not be the same work.
            let store: ReadableWritableListableStorage =
                if self.input.is_some() || place.contains("://") {
                    let block_on = BlockOn(self.runtime.handle().clone());
                    Arc::new(AsyncToSyncStorageAdapter::new(self.object_store(place)?, block_on))
                } else {
                    Arc::new(FilesystemStore::new(place)?)
                };
            Ok(Array::open(store, "/")?)
        };
        self.job.run(open, |array| {
            if let Some(input) = self.input {
                let values = ArrayBytes::from(input);
                array.store_array_subset_opt(&array.subset_all(), values, &self.options)?;
                return Ok(Vec::new());
            }
            in_threads(self.regions.iter(), self.at_once, |(): &mut (), region| {
                into_vec(array.retrieve_array_subset_opt(region, &self.options)?)
            })
        })
    }

    fn run_async(&self, work: impl AsyncFn(AsyncArray) -> Result<Vec<Vec<u8>>>) -> Result<()> {
        let open = |place: &str| {
            Ok(Arc::new(self.runtime.block_on(Array::async_open(self.object_store(place)?, "/"))?))
        };
        self.job.run(open, |array| self.runtime.block_on(work(array)))
    }

    async fn in_one_call(&self, array: AsyncArray) -> Result<Vec<Vec<u8>>> {
        let options = self.options;
        if let Some(input) = self.input {
            let values = ArrayBytes::from(input);
            array.async_store_array_subset_opt(&array.subset_all(), values, &options).await?;
            return Ok(Vec::new());
        }
        let reads = self.regions.iter().cloned().map(|region| {
            let array = array.clone();
            async move { into_vec(array.async_retrieve_array_subset_opt(&region, &options).await?) }
        });
        in_tasks(reads, self.at_once).await
    }

    async fn by_chunk(&self, array: AsyncArray) -> Result<Vec<Vec<u8>>> {
        // Twice the cores, so that they stay busy while some tasks wait for files.
        let limit = self.options.concurrent_target().max(2 * cores());
        let options = self.options.with_concurrent_target(1);
        if let Some(input) = self.input {
            let writes = split(&array, &array.subset_all())?.into_iter().map(|part| {
                let array = array.clone();
                async move {
                    let all = ArrayBytes::from(input);
                    let values =
                        all.extract_array_subset(&part, array.shape(), array.data_type())?;
                    Ok(array.async_store_array_subset_opt(&part, values, &options).await?)
                }
            });
            in_tasks(writes, limit).await?;
            return Ok(Vec::new());
        }
        let reads = self.regions.iter().cloned();
        let reads = reads.map(|region| read_by_chunk(array.clone(), region, limit, options));
        in_tasks(reads, self.at_once).await
    }
}

/// Each chunk's task decodes straight into its part of the output.
async fn read_by_chunk(
    array: AsyncArray,
    region: ArraySubset,
    limit: usize,
    options: CodecOptions,
) -> Result<Vec<u8>> {
    let item_size = array.data_type().fixed_size().ok_or("items have no fixed size")?;
    let len = region.num_elements_usize() * item_size;
    let mut output = ManuallyDrop::new(vec![0_u8; len]);
    // SAFETY: `output` is neither used nor freed until every task has ended; a failure leaks it.
    let shared =
        UnsafeCellSlice::new(unsafe { slice::from_raw_parts_mut(output.as_mut_ptr(), len) });
    let reads: Vec<_> = split(&array, &region)?
        .into_iter()
        .map(|part| {
            let (array, region) = (array.clone(), region.clone());
            async move {
                let inside = part.relative_to(region.start())?;
                // SAFETY: the parts lie in different chunks, so their views do not overlap.
                let mut view = unsafe {
                    ArrayBytesFixedDisjointView::new(shared, item_size, region.shape(), inside)?
                };
                let target = (&mut view).into();
                Ok(array.async_retrieve_array_subset_into_opt(&part, target, &options).await?)
            }
        })
        .collect();
    in_tasks(reads, limit).await?;
    Ok(ManuallyDrop::into_inner(output))
}

/// Cuts `region` at the edges of the chunks.
fn split(array: &AsyncArray, region: &ArraySubset) -> Result<Vec<ArraySubset>> {
    let chunks = array.chunks_in_array_subset(region)?.ok_or("the region is outside the array")?;
    chunks.indices().into_iter().map(|at| Ok(array.chunk_subset(&at)?.overlap(region)?)).collect()
}

fn into_vec(values: ArrayBytes<'static>) -> Result<Vec<u8>> {
    Ok(values.into_fixed()?.into_owned())
}
