//! A safetensors checkpoint in several files, with an index that names the file of each tensor.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::blob::{Blob, run};
use super::json::{duplicate, for_each_member, utf8};
use super::safetensors;
use super::tensor::Tensor;
use crate::engine::StoreClient;
use crate::error::{Error, Result, refuse_lfs_pointer};
use crate::store::{check_key, join, split};

/// A file of the checkpoint. It is opened, and so pinned, when one of its tensors first is.
pub(super) struct CheckpointFile {
    client: Arc<StoreClient>,
    key: String,
    url: String,
    tensors: OnceCell<BTreeMap<String, Tensor>>,
}

impl CheckpointFile {
    pub(super) fn url(&self) -> &str {
        &self.url
    }

    /// The file, once it is open.
    pub(super) fn blob(&self) -> Option<&Arc<Blob>> {
        Some(self.tensors.get()?.values().next()?.chunk.blob())
    }

    pub(super) async fn tensor(&self, name: &str) -> Result<&Tensor> {
        let tensors = self.tensors.get_or_try_init(|| self.read_header()).await;
        let tensor = tensors.and_then(|tensors| {
            tensors.get(name).ok_or_else(|| {
                Error::corrupt(format_args!("no tensor {name:?} is here, though the index says so"))
            })
        });
        tensor.map_err(|error| error.at(self.url()))
    }

    async fn read_header(&self) -> Result<BTreeMap<String, Tensor>> {
        let (client, key) = (self.client.clone(), self.key.clone());
        run(client.store.direct().is_some(), async move {
            let blob = Blob::open(&client, &key).await?;
            let blob = blob.ok_or_else(|| Error::corrupt("this shard of the index is missing"))?;
            refuse_lfs_pointer(blob.head())?;
            Ok(safetensors::read(&blob).await?.tensors)
        })
        .await
    }
}

/// The file of each tensor.
type Index = BTreeMap<String, Arc<CheckpointFile>>;

/// Reads the index at `key`, and none of its files.
pub(super) async fn read(index: &Blob, client: &Arc<StoreClient>, key: &str) -> Result<Index> {
    safetensors::check_header_len(index.size())?;
    let (text, folder) = (index.read_header(0..index.size()).await?, split(key).0.to_owned());
    let client = client.clone();
    let parse =
        move || parse(&text, &client, &folder).map_err(|error| error.context("shard index"));
    index.compute(parse).await
}

fn parse(text: &[u8], client: &Arc<StoreClient>, folder: &str) -> Result<Index> {
    let mut weight_map = None;
    for_each_member(utf8(text)?.trim_start_matches('\u{feff}'), |name, value| {
        if name == "weight_map" {
            weight_map = Some(value);
        }
        Ok(())
    })?;
    let weight_map = weight_map.ok_or_else(|| Error::corrupt("`weight_map` is missing"))?;

    let (mut files, mut index) = (HashMap::new(), BTreeMap::new());
    let parsed = for_each_member(weight_map.get(), |name, file| {
        safetensors::check_name(&name)?;
        let file: String = serde_json::from_str(file.get()).map_err(|_| {
            Error::corrupt(format_args!("the shard of {name:?} is not a file name"))
        })?;
        let key = join(folder, check_inside(&file)?);
        let file = files.entry(file).or_insert_with(|| {
            let (client, url) = (client.clone(), client.describe(&key));
            Arc::new(CheckpointFile { client, key, url, tensors: OnceCell::new() })
        });
        let repeated = index.insert(name.clone(), file.clone());
        repeated.map_or(Ok(()), |_| Err(duplicate(&name)))
    });
    parsed.map_err(|error| error.context("`weight_map`"))?;
    Ok(index)
}

fn check_inside(file: &str) -> Result<&str> {
    let path = file.strip_prefix("./").unwrap_or(file);
    // A backslash or a colon leaves the folder on Windows, and a colon makes a URL.
    if path.is_empty() || path.contains(['\\', ':']) || check_key(path).is_err() {
        return Err(Error::corrupt(format_args!(
            "the shard {file:?} may lie outside the index's folder; it must be a plain relative path"
        )));
    }
    Ok(path)
}
