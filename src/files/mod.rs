//! Single files as read-only stores: npy, npz, safetensors, IDX and zipped Zarr.
//!
//! A layout parses a file's header and presents it as Zarr documents. An array is one chunk, a
//! byte range of the file, so nothing above this module knows these formats.

mod arrays;
mod blob;
mod checkpoint;
mod format;
mod idx;
mod json;
mod map;
pub(crate) mod npy;
mod packed;
pub(crate) mod safetensors;
mod store;
mod tensor;
mod window;
mod zip;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::arrays::Arrays;
pub(crate) use self::arrays::parse_consolidated;
use self::blob::Blob;
pub(crate) use self::format::Format;
pub(crate) use self::map::map;
use self::store::{Contents, Layout};
pub(crate) use self::tensor::byte_len;
use self::window::Window;
use crate::error::{Error, Result};
use crate::store::Store;

/// Opens the file at `key` as a store whose root is the file's node. `None`: there is no such file.
pub(crate) async fn open(store: Arc<dyn Store>, key: &str) -> Result<Option<Arc<dyn Store>>> {
    let (blocking, place, key) = (store.direct().is_some(), store.describe(key), key.to_owned());
    let opening = async move {
        let Some(blob) = Blob::open(&store, &key).await? else { return Ok(None) };
        present(blob, &key, Some(store)).await.map(Some)
    };
    blob::drive(blocking, opening).await.map_err(|error| error.at(place))
}

/// Whether the extension suggests a single file.
pub(crate) fn hinted(key: &str) -> bool {
    Format::from_name(key).is_some()
}

/// `neighbours` is the store that holds the blob at `key`, where an index finds its shards.
async fn present(
    blob: Arc<Blob>,
    key: &str,
    neighbours: Option<Arc<dyn Store>>,
) -> Result<Arc<dyn Store>> {
    let whole = Window::whole(&blob);
    let contents = match Format::of(blob.head(), blob.size(), key)? {
        Format::Npy => Contents::Array(npy::read_file(whole).await?),
        Format::Idx => Contents::Array(idx::read(whole).await?),
        Format::Zip | Format::Npz => zip::read(&blob).await?,
        Format::Safetensors => {
            let header = safetensors::read(&blob).await?;
            Contents::Arrays(Arrays::new(header.tensors, header.attributes))
        }
        Format::CheckpointIndex => {
            let store = neighbours.ok_or_else(|| {
                Error::unsupported("an index of shards cannot be mapped; map each shard")
            })?;
            Contents::Arrays(checkpoint::read(&blob, store, key).await?)
        }
    };
    Ok(Arc::new(Layout::new(blob, contents)))
}
