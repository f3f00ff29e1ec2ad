//! Opens a file, and hands it to the reader of its format.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::blob::{Blob, run};
use super::file::{File, Source};
use super::format::Format;
use super::window::Window;
use super::zip::{self, ZipStore};
use super::{checkpoint, idx, npy, npz, safetensors};
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::location::MappedPath;
use crate::metadata::Attributes;
use crate::remedy;
use crate::store::Version;

fn read_only() -> String {
    format!("a single file is read-only; convert it to Zarr with {}", remedy::COPY)
}

/// What a file holds.
pub(crate) enum Opened {
    File(File),
    /// A zipped Zarr store, and the zip's version.
    Store(Arc<StoreClient>, Version),
}

/// Opens the file at `key`, after which `client` refuses writes. `None`: there is no such file.
pub(crate) async fn open(client: &Arc<StoreClient>, key: &str) -> Result<Option<Opened>> {
    let (blocks, url) = (client.store.direct().is_some(), client.describe(key));
    let (client, key) = (client.clone(), key.to_owned());
    let opening = async move {
        let Some(blob) = Blob::open(&client, &key).await? else { return Ok(None) };
        read(blob, &client, &key).await.map(Some)
    };
    run(blocks, opening).await.map_err(|error| error.at(url))
}

/// Opens a file by mapping it into memory. `client` is that of its disk.
pub(crate) async fn open_mapped(client: &Arc<StoreClient>, path: &MappedPath) -> Result<Opened> {
    let (url, client, path) = (path.to_string(), client.clone(), path.clone());
    let opening = async move { read(Blob::map(&path)?, &client, &path.to_string()).await };
    run(true, opening).await.map_err(|error| error.at(url))
}

pub(super) async fn read(blob: Arc<Blob>, client: &Arc<StoreClient>, key: &str) -> Result<Opened> {
    let (whole, mut attributes) = (Window::whole(&blob), Attributes::new());
    let parsed = |tensor| Source::Tensor(Box::new(tensor));
    let root = |tensor| BTreeMap::from([(String::new(), parsed(tensor))]);
    let arrays = match Format::of(blob.head(), blob.size(), key)? {
        Format::Npy => root(npy::read_file(whole).await?),
        Format::Idx => root(idx::read(whole).await?),
        Format::Zip | Format::Npz => {
            let (members, file) = (zip::read_directory(&blob).await?, blob.clone());
            if ZipStore::recognises(&members) {
                let store = blob.compute(move || Ok(ZipStore::new(file, members))).await?;
                let client = client.nested(Arc::new(store));
                client.refuse_writes(&read_only(), blob.url());
                return Ok(Opened::Store(Arc::new(client), blob.version()));
            }
            sources(blob.compute(move || npz::arrays(members)).await?, Source::Npz)
        }
        Format::Safetensors => {
            let header = safetensors::read(&blob).await?;
            attributes = header.attributes;
            sources(header.tensors, parsed)
        }
        Format::CheckpointIndex if blob.in_memory().is_some() => {
            return Err(Error::unsupported("an index of shards cannot be mapped; map each shard"));
        }
        Format::CheckpointIndex => {
            sources(checkpoint::read(&blob, client, key).await?, Source::Checkpoint)
        }
    };
    client.refuse_writes(&read_only(), blob.url());
    let (client, file) = (client.clone(), blob.clone());
    blob.compute(move || Ok(Opened::File(File::new(client, file, arrays, attributes)))).await
}

fn sources<T>(arrays: BTreeMap<String, T>, source: fn(T) -> Source) -> BTreeMap<String, Source> {
    arrays.into_iter().map(|(name, array)| (name, source(array))).collect()
}
