//! Says what to open in a folder that is no node itself.

use std::time::Duration;

use super::documents::exists;
use crate::engine::StoreClient;
use crate::error::{Error, Result};
use crate::files::Format;
use crate::store::{List, join, split};

/// The error must not wait long for a hint.
const PATIENCE: Duration = Duration::from_secs(3);
const MAX_ENTRIES: usize = 1000;
/// What is asked for where there are no listings.
const USUAL_INDEX: &str = "model.safetensors.index.json";

/// Adds the remedy to the error that `folder` is no node, if it is a checkpoint's.
pub(super) async fn with_hint(absent: Error, client: &StoreClient, folder: &str) -> Error {
    match tokio::time::timeout(PATIENCE, index_in(client, folder)).await {
        Ok(Ok(Some(key))) => absent.advise(format_args!(
            "this is the folder of a checkpoint, so open its index, {}",
            client.describe(&key)
        )),
        _ => absent,
    }
}

async fn index_in(client: &StoreClient, folder: &str) -> Result<Option<String>> {
    let request = List { stop_after: Some(MAX_ENTRIES), ..List::default() };
    let Some(entries) = client.if_listable(client.list(folder, request)).await? else {
        let key = join(folder, USUAL_INDEX);
        return Ok(exists(client, &key).await?.then_some(key));
    };
    // The index of PyTorch's own files often lies beside it.
    let is_index = |key: &String| {
        Format::from_name(key) == Some(Format::CheckpointIndex)
            && split(key).1.contains("safetensors")
    };
    Ok(entries.into_iter().map(|entry| entry.key).filter(is_index).min())
}
