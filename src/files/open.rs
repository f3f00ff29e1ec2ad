//! Opens a file, and hands it to the reader of its format.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::blob::{Blob, run};
use super::file::{File, Source};
use super::format::Format;
use super::window::Window;
use super::zip::{self, ZipStore};
use super::{checkpoint, idx, npy, npz, references, safetensors};
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::location::{Location, MappedPath};
use crate::metadata::Attributes;
use crate::remedy;
use crate::store::Version;

fn read_only() -> String {
    format!("a single file is read-only; convert it to Zarr with {}", remedy::COPY)
}

/// What a file holds.
pub(crate) enum Opened {
    File(File),
    /// A zipped Zarr store.
    Store(Arc<StoreClient>, Zip),
}

/// What is known of the zip that holds a store.
pub(crate) struct Zip {
    pub version: Version,
    /// The path of the one store that it only wraps, as a zipped folder does.
    pub wrapped: Option<String>,
}

/// Opens the file at `key`, after which `client` refuses writes. `None`: there is no such file.
///
/// `location` has the options that `client` was made with.
pub(crate) async fn open(
    location: &Location,
    client: &Arc<StoreClient>,
    key: &str,
) -> Result<Option<Opened>> {
    let (blocks, url) = (client.store.direct().is_some(), client.describe(key));
    let opening = async {
        let (own_client, own_key) = (client.clone(), key.to_owned());
        let (format, blob) = match run(blocks, find(own_client, own_key)).await? {
            Some(Found::References(format, blob)) => (format, blob),
            Some(Found::Other(opened)) => return Ok(Some(opened)),
            None => return Ok(None),
        };
        let set = references::open(format, blob, location, client, key).await?;
        set.iter().for_each(|_| client.refuse_writes(&read_only(), &url));
        Ok(set.map(Opened::File))
    };
    opening.await.map_err(|error: Error| error.at(&url))
}

enum Found {
    /// Its documents may lie in other stores, so it is read on the runtime.
    References(Format, Arc<Blob>),
    Other(Opened),
}

async fn find(client: Arc<StoreClient>, key: String) -> Result<Option<Found>> {
    if Format::from_name(&key) == Some(Format::ParquetReferences)
        && let Some(blob) = Blob::open(&client, &references::parquet_metadata(&key)).await?
    {
        return Ok(Some(Found::References(Format::ParquetReferences, blob)));
    }
    let Some(blob) = Blob::open(&client, &key).await? else { return Ok(None) };
    Ok(Some(match Format::of(blob.head(), blob.size(), &key)? {
        Format::JsonReferences => Found::References(Format::JsonReferences, blob),
        _ => Found::Other(read(blob, &client, &key).await?),
    }))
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
                let store = blob.compute(move || ZipStore::new(file, members)).await?;
                let zip = Zip { version: blob.version(), wrapped: store.wrapped.clone() };
                let client = client.nested(Arc::new(store));
                client.refuse_writes(&read_only(), blob.url());
                return Ok(Opened::Store(Arc::new(client), zip));
            }
            sources(blob.compute(move || npz::arrays(members)).await?, Source::Npz)
        }
        Format::Safetensors => {
            let header = safetensors::read(&blob).await?;
            attributes = header.attributes;
            sources(header.tensors, parsed)
        }
        Format::JsonReferences => {
            return Err(Error::unsupported("references cannot be mapped; open them by their path"));
        }
        Format::ParquetReferences => {
            let advice = "references in Parquet are a folder, so open that";
            return Err(Error::unsupported("this is a single Parquet file").advise(advice));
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
